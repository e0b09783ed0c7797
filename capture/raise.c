/* No unit may be open across a raise, since its changes to one key would lie in two partitions. So each open unit is
 * rolled back before the RAISE notes, and its changes are published again behind them, under the same id.
 *
 * The plan says where those changes lie, and is in a restart point before anything else is written. A run that finds
 * one rolls back whatever is open, be it an original or half a copy, and copies again. */
#include "capture/raise.h"

#include "base/log.h"
#include "capture/open_changes.h"
#include "capture/publisher.h"
#include "capture/recover.h"

static bool check_unit(const struct published *state, const struct open_unit *unit, struct error *err)
{
    g_autofree char *id = bytes_to_text(unit->id);
    bool half_settled = false;
    for (int i = 0; i < state->partition_count; i++)
        half_settled |= unit->shares[i].changes > 0 && unit->shares[i].settled > 0;
    const char *trouble = g_str_has_prefix(id, ORIGIN_DIFF)      ? "is an unfinished diff"
                          : open_unit_rest(state, unit).in_doubt ? "is in doubt"
                          : half_settled                         ? "went on after an operator had closed it"
                                                                 : NULL;
    if (trouble == NULL)
        return true;
    error_set(err, ERROR_CONFIG, "cannot raise the partition count while unit %s %s", id, trouble);
    return error_set_hint(err, "Let it end, or close it with \"ironwake uow commit\" or \"ironwake uow rollback\".");
}

/* For each of the first `count` partitions, where the changes of its unsettled units are. */
static json_t *make_plan(queue *handle, const char *topic, const struct published *state, int count, struct error *err)
{
    g_autoptr(GPtrArray) units = published_unsettled(state);
    for (guint i = 0; i < units->len; i++) {
        if (!check_unit(state, units->pdata[i], err))
            return NULL;
    }
    g_autoptr(json_t) plan = json_array();
    for (int i = 0; i < count; i++) {
        if (json_array_append_new(plan, open_changes_find(handle, topic, state, i, units, err)) != 0)
            return NULL;
    }
    return g_steal_pointer(&plan);
}

/* One that an operator has closed is ended as in doubt, which leaves the operator's word standing. */
static bool end_open_units(publisher *out, struct error *err)
{
    const struct published *state = publisher_state(out);
    g_autoptr(GList) units = g_hash_table_get_values(state->units);
    for (const GList *link = units; link != NULL; link = link->next) {
        const struct open_unit *unit = link->data;
        g_autofree char *id = bytes_to_text(unit->id);
        bool closed = open_unit_rest(state, unit).changes == 0;
        struct message marker = {.kind = MESSAGE_MARKER,
                                 .unit = bytes_of_text(id),
                                 .position.time = unit->latest,
                                 .marker.outcome = closed ? OUTCOME_IN_DOUBT : OUTCOME_ROLLBACK};
        if (closed)
            log_warning("unit %s was closed by an operator; what its log may yet say of its outcome is not heeded", id);
        if (!publisher_put(out, &marker, err))
            return false;
    }
    return true;
}

static bool publish_again(void *out, struct message *message, struct error *err)
{
    /* A savepoint's old time says nothing of how far the other partitions have got. */
    if (message->kind == MESSAGE_MARKER)
        message->marker.order_time = 0;
    return publisher_put(out, message, err);
}

static bool carry_out(queue *handle, const char *topic, publisher *out, struct error *err)
{
    const struct published *state = publisher_state(out);
    struct raise raise = {(int)json_array_size(state->raise), state->partition_count};
    if (!end_open_units(out, err) || !publisher_put_raise(out, raise, err) || !publisher_flush(out, err))
        return false;
    for (int i = 0; i < raise.from; i++) {
        if (!open_changes_read(handle, topic, i, json_array_get(state->raise, (size_t)i), publish_again, out, err))
            return false;
    }
    return publisher_set_raise(out, NULL, err);
}

static bool take_over_and_raise(queue *handle, const char *topic, int partitions, int64_t *moved, struct error *err)
{
    int before = 0;
    g_autoptr(publisher) out = publisher_open_wider(handle, topic, partitions, &before, err);
    if (out == NULL)
        return false;
    const struct published *state = publisher_state(out);
    if (before < partitions) {
        g_autoptr(json_t) plan = make_plan(handle, topic, state, before, err);
        if (plan == NULL || !publisher_set_raise(out, plan, err))
            return false;
    }
    if (state->raise != NULL && !carry_out(handle, topic, out, err))
        return false;
    *moved = g_hash_table_size(state->units);
    return true;
}

/* Until a topic has a restart point, nothing but its width says among how many partitions its keys were placed. */
static bool record_count(queue *handle, const char *topic, int count, struct error *err)
{
    g_autoptr(publisher) out = publisher_open(handle, topic, count, ORIGIN_CAPTURE, RETAIN_A_WEEK, err);
    return out != NULL && publisher_set_raise(out, NULL, err);
}

/* A topic cannot be made narrower again, so all that can be refused is refused before it is widened. */
static bool widen(queue *handle, const char *topic, const struct published *state, int width, int partitions,
                  struct error *err)
{
    if (state->raise != NULL) {
        error_set(err, ERROR_CONFIG, "the raise of topic \"%s\" to %d partitions was cut short", topic,
                  state->partition_count);
        return error_set_hint(err, "Finish that first, with --set partitions=%d.", state->partition_count);
    }
    g_autoptr(json_t) plan = make_plan(handle, topic, state, state->partition_count, err);
    return plan != NULL &&
           (state->reader != NULL || width != state->partition_count || record_count(handle, topic, width, err)) &&
           queue_widen_topic(handle, topic, partitions, err);
}

bool capture_raise(queue *handle, const char *topic, int partitions, int64_t *moved, struct error *err)
{
    int width = 0;
    *moved = 0;
    g_autoptr(published) state = recover_published(handle, topic, NULL, err);
    if (state == NULL || !queue_count_partitions(handle, topic, &width, err))
        return false;
    if (width == 0)
        return true;
    if (!raise_check((struct raise){state->partition_count, partitions}, err))
        return false;
    if (width > partitions)
        return queue_report_partitions(topic, width, partitions, err);
    if (state->partition_count == partitions && state->raise == NULL)
        return true;
    return (state->partition_count == partitions || widen(handle, topic, state, width, partitions, err)) &&
           take_over_and_raise(handle, topic, partitions, moved, err);
}
