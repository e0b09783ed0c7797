/* Looking at a target without changing it. */
#include "apply/apply.h"

#include "apply/exceptions/exceptions.h"
#include "apply/lane.h"
#include "apply/state.h"
#include "base/clock.h"

bool apply_check(const struct target_settings *settings, struct mapping *const *mappings, size_t mapping_count,
                 struct error *err)
{
    g_autoptr(target) handle = target_open(settings, false, err);
    bool fits = handle != NULL;
    for (size_t i = 0; fits && i < mapping_count; i++) {
        struct lane lane;
        enum table_state state = TABLE_EXISTED;
        fits = lane_init(&lane, mappings[i], settings, err) &&
               (mappings[i]->address_unknown || handle->ops->open_table(handle, &lane.table, false, &state, err));
        lane_clear(&lane);
    }
    return fits;
}

/* Each member of a family shows its leader's spill. A mapping is active once it is so in every partition. */
static void add_spill(struct spill *total, const struct checkpoint *point, size_t mapping)
{
    const struct spill *own = &point->tallies[mapping].spill,
                       *shared = &point->tallies[point->tallies[mapping].leader].spill;
    if (total->state == STATE_ACTIVE || own->state == STATE_DRAINING)
        total->state = own->state;
    total->needs_basis |= own->needs_basis;
    total->written += shared->written - shared->applied;
    total->catch_up_depth += shared->catch_up_depth;
    total->catch_up_at = MAX(total->catch_up_at, shared->catch_up_at);
    if (shared->written > shared->applied && (total->oldest_at == 0 || shared->oldest_at < total->oldest_at))
        total->oldest_at = shared->oldest_at;
}

/* The time left assumes that the spill goes on shrinking as it has since the catch-up began. */
static json_t *spill_report(const struct spill *total)
{
    int64_t now = g_get_real_time(), gained = total->catch_up_depth - total->written;
    bool foreseen = total->state == STATE_CATCHING_UP && gained > 0;
    double left = foreseen ? (double)total->written / (double)gained * (double)(now - total->catch_up_at) / SECOND : 0;
    return json_pack("{sI sI so}", "depth", (json_int_t)total->written, "age_seconds",
                     (json_int_t)(total->oldest_at != 0 ? MAX(now - total->oldest_at, 0) / SECOND : 0), "seconds_left",
                     foreseen ? json_integer((json_int_t)left + 1) : json_null());
}

static void add_checkpoint(struct checkpoint *total, const struct checkpoint *point)
{
    total->unmapped += point->unmapped;
    total->last_commit_time = MAX(total->last_commit_time, point->last_commit_time);
    for (size_t i = 0; i < total->mapping_count; i++) {
        for (int count = 0; count < COUNT_KINDS; count++)
            total->tallies[i].counts[count] += point->tallies[i].counts[count];
        tally_needs_load(&total->tallies[i], point->tallies[i].needs_load);
        add_spill(&total->tallies[i].spill, point, i);
    }
}

static json_t *tally_report(const struct tally *tally)
{
    const char *reason =
        tally->needs_load != NULL || !tally->spill.needs_basis ? tally->needs_load : "it has missed changes";
    json_t *report = json_pack("{ss sb ss* so sI}", "state", mapping_state_name(tally->spill.state), "needs_load",
                               reason != NULL, "needs_load_because", reason, "spill", spill_report(&tally->spill),
                               "applied", (json_int_t)tally_applied(tally));
    for (int count = 0; count < COUNT_KINDS; count++)
        json_object_set_new(report, count_names[count], json_integer(tally->counts[count]));
    json_object_set_new(report, "open_exceptions", json_integer(0));
    return report;
}

struct inspection {
    const struct apply_settings *settings;
    queue *queue;
    struct target *target;
    bool has_state;
    int topic_partitions;
    struct checkpoint total;
    int64_t behind;
};

static json_t *inspect_partition(struct inspection *seen, int partition, struct error *err)
{
    const struct apply_settings *settings = seen->settings;
    g_auto(buffer) saved = {0};
    g_auto(checkpoint) point = {0};
    struct offsets held = {0};
    if ((seen->has_state && !state_read_checkpoint(seen->target, settings->pipeline, partition, &saved, err)) ||
        !checkpoint_read(&point, buffer_bytes(&saved), settings->mappings, settings->mapping_count, err) ||
        (partition < seen->topic_partitions && !queue_offsets(seen->queue, settings->topic, partition, &held, err)))
        return NULL;
    add_checkpoint(&seen->total, &point);
    seen->behind += MAX(held.end - point.cursor.next_offset, 0);
    return json_pack("{si sI sI}", "partition", partition, "next_offset", (json_int_t)point.cursor.next_offset,
                     "end_offset", (json_int_t)held.end);
}

static json_t *inspect(struct inspection *seen, struct error *err)
{
    g_autoptr(json_t) partitions = json_array();
    for (int i = 0; i < seen->settings->partitions; i++) {
        if (json_array_append_new(partitions, inspect_partition(seen, i, err)) != 0)
            return NULL;
    }
    const struct checkpoint *total = &seen->total;
    json_t *mappings = json_object();
    for (size_t i = 0; i < total->mapping_count; i++)
        json_object_set_new(mappings, total->names[i], tally_report(&total->tallies[i]));
    return json_pack("{so s{so sI sI sO}}", "mappings", mappings, "apply", "applied_through",
                     json_of_time(total->last_commit_time), "messages_behind", (json_int_t)seen->behind, "unmapped",
                     (json_int_t)total->unmapped, "partitions", partitions);
}

static bool count_open_exceptions(const struct apply_settings *settings, json_t *report, struct error *err)
{
    g_autoptr(json_t) open = exceptions_list(settings, (struct exception_filter){.state = "open"}, err);
    size_t index;
    const json_t *one;
    json_array_foreach (open, index, one) {
        json_t *mapping = json_object_get(json_object_get(report, "mappings"), json_member_text(one, "mapping"));
        json_object_set_new(mapping, "open_exceptions",
                            json_integer(json_member_integer(mapping, "open_exceptions") + 1));
    }
    return open != NULL;
}

json_t *apply_report(const struct apply_settings *settings, queue *handle, struct error *err)
{
    g_autoptr(target) database = target_open(settings->target, false, err);
    struct inspection seen = {.settings = settings, .queue = handle, .target = database};
    if (database == NULL || !state_open(database, false, &seen.has_state, err) ||
        !queue_count_partitions(handle, settings->topic, &seen.topic_partitions, err))
        return NULL;
    g_autoptr(json_t) report =
        checkpoint_read(&seen.total, (struct bytes){0}, settings->mappings, settings->mapping_count, err)
            ? inspect(&seen, err)
            : NULL;
    checkpoint_clear(&seen.total);
    return report != NULL && count_open_exceptions(settings, report, err) ? g_steal_pointer(&report) : NULL;
}
