/* Takes each change of an ended unit to its mappings: counts it, adds its rows to the batch, and when it cannot be
 * applied, does what the mapping's policy says. */
#include "apply/session_parts.h"

#include "base/log.h"
#include "base/shutdown.h"

static enum refusal add_rows(session *work, size_t mapping, const struct effect *effect, bool singly, struct error *err)
{
    struct tally *tally = &work->point.tallies[mapping];
    /* A table that is known to be incomplete has conflicts as a matter of course. */
    bool lenient = work->lanes[mapping].mapping->on_conflict == ON_CONFLICT_UPSERT || tally->needs_load != NULL;
    if (singly && !session_clear_the_way(work, err))
        return REFUSAL_FAILURE;
    for (size_t i = 0; i < effect->row_count; i++) {
        if (batch_add(work->filling, mapping, lenient, &effect->rows[i]))
            continue;
        if (!lenient) {
            error_set(err, ERROR_DATA, "conflict in table \"%s\"", work->names[mapping]);
            return REFUSAL_FAILURE;
        }
        tally->counts[COUNT_CONFLICTS]++;
    }
    return singly && effect->row_count > 0 ? session_try_batch(work, err) : REFUSAL_NONE;
}

enum refusal deliver_rows(session *work, size_t mapping, const struct lane_input *input, bool singly,
                          enum count *counts_as, struct error *err)
{
    struct lane *lane = &work->lanes[mapping];
    struct effect effect;
    if (!lane_fit(lane, &input->message->change, err) ||
        (!work->table_open[mapping] && !(session_await(work, err) && session_open_table(work, mapping, err))))
        return REFUSAL_FAILURE;
    if (!lane_translate(lane, input, &effect, err))
        return REFUSAL_INVALID;
    enum refusal refusal = add_rows(work, mapping, &effect, singly, err);
    if (refusal == REFUSAL_NONE)
        work->point.tallies[mapping].counts[COUNT_MENDED] += effect.mended;
    *counts_as = effect.counts_as;
    return refusal;
}

static bool add_place(const session *work, size_t mapping, const struct message *message, struct error *err)
{
    if (err->kind != ERROR_DATA)
        return false;
    g_autofree char *key = bytes_to_hex(message->change.key, 64);
    g_autofree char *position = position_describe(&message->position);
    error_add_context(err, "in mapping \"%s\", at the %s of %.*s key X'%s'", work->names[mapping],
                      operation_name(message->change.operation), BYTES_FORMAT(message->change.source), key);
    return error_add_context(err, "logged in %s, by unit %.*s", position, BYTES_FORMAT(message->unit));
}

static bool refuse(session *work, size_t mapping, const struct ended_change *ended, enum refusal refusal,
                   struct error *err)
{
    const struct mapping *policy = work->lanes[mapping].mapping;
    int64_t *counts = work->point.tallies[mapping].counts;
    if (refusal == REFUSAL_FAILURE)
        return false;
    if (refusal != REFUSAL_CONFLICT)
        return policy->on_invalid == ON_INVALID_EXCEPTION && divert_change(work, mapping, ended, refusal, err);
    counts[COUNT_CONFLICTS]++;
    if (policy->on_conflict != ON_CONFLICT_ADAPTIVE)
        return policy->on_conflict == ON_CONFLICT_EXCEPTION && divert_change(work, mapping, ended, refusal, err);
    if (worth_reporting(++counts[COUNT_SKIPPED]))
        log_warning("skipped change %" G_GINT64_FORMAT " of mapping \"%s\": %s", counts[COUNT_SKIPPED], policy->name,
                    err->cause);
    return true;
}

static struct lane_input input_of(const session *work, const struct ended_change *ended)
{
    return (struct lane_input){
        .message = &ended->message, .partition = work->owner->partition, .place = work->place, .unsure = ended->unsure};
}

static bool apply_to(session *work, size_t mapping, const struct ended_change *ended, struct error *err)
{
    const struct change *change = &ended->message.change;
    struct entry *entry = ledger_find(work->ledger, mapping, change);
    struct lane_input input = input_of(work, ended);
    if (entry != NULL) {
        input.unsure = input.after_exception = true;
        input.stale_key = buffer_bytes(&entry->stale_key);
    }
    enum count counts_as = COUNT_FILTERED;
    enum refusal refusal =
        deliver_rows(work, mapping, &input, search_covers_change(work->search, work->place), &counts_as, err);
    if (refusal != REFUSAL_NONE)
        return refuse(work, mapping, ended, refusal, err) || add_place(work, mapping, &ended->message, err);
    if (entry != NULL)
        ledger_close(work->ledger, entry, STATE_SUPERSEDED);
    struct tally *tally = &work->point.tallies[mapping];
    tally->counts[counts_as]++;
    if (tally->pressure > 0 && (counts_as == COUNT_INSERTED || counts_as == COUNT_UPDATED))
        tally->pressure = MAX(tally->pressure - work->settings->limits.percent, 0);
    return true;
}

/* A sweep is never diverted: recycled later, it would take rows that are newer than it. */
static bool sweep(session *work, const struct stop *stop, const struct ended_change *ended, struct error *err)
{
    struct effect effect;
    struct lane_input input = input_of(work, ended);
    bool valid = lane_translate_sweep(&work->lanes[stop->mapping], stop->level, &input, &effect, err);
    ledger_sweep(work->ledger, stop->mapping, ended->message.change.key);
    /* No row can lie under a key that is not valid. Whether that stops the engine is for the parent's own mapping. */
    if (!valid)
        return true;
    return add_rows(work, stop->mapping, &effect, search_covers_change(work->search, work->place), err) ==
               REFUSAL_NONE ||
           add_place(work, stop->mapping, &ended->message, err);
}

static const struct stop *stop_at(const GArray *stops, guint index)
{
    return &g_array_index(stops, struct stop, index);
}

static bool apply_change(session *work, const struct route *route, const struct ended_change *ended, struct error *err)
{
    if (session_batch_reaches(work, 5)) {
        if (!session_write_part(work, err))
            return false;
        if (shutdown_requested())
            return error_set(err, ERROR_OUTAGE, "stopped in the middle of a large unit");
    }
    if (!search_covers_change(work->search, work->place))
        session_note_change(work);
    for (guint i = change_removes(&ended->message.change) ? route->descendants->len : 0; i-- > 0;) {
        if (!sweep(work, stop_at(route->descendants, i), ended, err))
            return false;
    }
    for (guint i = 0; i < route->own->len; i++) {
        if (!apply_to(work, stop_at(route->own, i)->mapping, ended, err))
            return false;
    }
    return true;
}

static bool spoil(session *work, const struct route *route, const struct ended_change *ended, struct error *err)
{
    g_autofree char *reason = g_strdup_printf(
        ended->fate == FATE_TANGLED ? "unit %.*s was committed by an operator after later changes to the same hierarchy"
                                    : "unit %.*s was committed by an operator, and then rolled back by its log",
        BYTES_FORMAT(ended->message.unit));
    /* A table is strict or lenient for a whole batch. */
    if (work->filled.changes > 0 && !session_write_part(work, err))
        return false;
    for (guint i = 0; i < route->own->len; i++)
        session_needs_load(work, stop_at(route->own, i)->mapping, reason);
    for (guint i = 0; change_removes(&ended->message.change) && i < route->descendants->len; i++)
        session_needs_load(work, stop_at(route->descendants, i)->mapping, reason);
    return true;
}

bool deliver_change(void *context, const struct ended_change *change, struct error *err)
{
    session *work = context;
    const struct route *route = work->last_route;
    if (route == NULL || !bytes_equal(route->source, change->message.change.source))
        route = work->last_route = g_hash_table_lookup(work->routes, &change->message.change.source);
    if (route == NULL || (route->own->len == 0 && !change_removes(&change->message.change))) {
        work->point.unmapped += change->fate == FATE_COMMITTED;
        return true;
    }
    work->place.ordinal = change->message.change.ordinal;
    for (guint i = 0; (change->fate != FATE_COMMITTED || change->revived) && i < route->own->len; i++) {
        int64_t *counts = work->point.tallies[stop_at(route->own, i)->mapping].counts;
        counts[COUNT_ROLLED_BACK] += (change->fate == FATE_ROLLED_BACK) - change->revived;
        counts[COUNT_SUPERSEDED] += change->fate == FATE_SUPERSEDED || change->fate == FATE_TANGLED;
    }
    if (change->fate == FATE_TANGLED || change->fate == FATE_MISJUDGED)
        return spoil(work, route, change, err);
    return change->fate != FATE_COMMITTED || apply_change(work, route, change, err);
}
