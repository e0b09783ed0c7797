/* Takes each change of an ended unit to its mappings: counts it, and adds its rows to the batch. */
#include "apply/session_parts.h"

#include "base/shutdown.h"

static bool add_rows(session *work, size_t mapping, const struct effect *effect, struct error *err)
{
    struct tally *tally = &work->point.tallies[mapping];
    /* A table that is known to be incomplete has conflicts as a matter of course. */
    bool lenient = work->lanes[mapping].mapping->on_conflict == ON_CONFLICT_UPSERT || tally->needs_load != NULL;
    bool singly = search_covers_change(work->search, work->place);
    for (size_t i = 0; i < effect->row_count; i++) {
        if (!batch_add(work->filling, mapping, lenient, &effect->rows[i])) {
            if (!lenient)
                return error_set(err, ERROR_DATA, "conflict in table \"%s\"", work->names[mapping]);
            tally->counts[COUNT_CONFLICTS]++;
        }
        if (singly && !(session_write_part(work, err) && session_await(work, err)))
            return false;
    }
    return true;
}

static bool add_place(const session *work, size_t mapping, const struct ended_change *ended, struct error *err)
{
    const struct message *message = &ended->message;
    g_autofree char *key = bytes_to_hex(message->change.key, 64);
    g_autofree char *position = position_describe(&message->position);
    error_add_context(err, "in mapping \"%s\", at the %s of %.*s key X'%s'", work->names[mapping],
                      operation_name(message->change.operation), BYTES_FORMAT(message->change.source), key);
    return error_add_context(err, "logged in %s, by unit %.*s", position, BYTES_FORMAT(message->unit));
}

static bool apply_to(session *work, size_t mapping, const struct ended_change *ended, struct error *err)
{
    struct lane *lane = &work->lanes[mapping];
    struct effect effect;
    if (!lane_fit(lane, &ended->message.change, err))
        return false;
    if (!work->table_open[mapping] && !(session_await(work, err) && session_open_table(work, mapping, err)))
        return false;
    if (!lane_translate(lane, ended, work->owner->partition, work->place, &effect, err) ||
        !add_rows(work, mapping, &effect, err))
        return err->kind == ERROR_DATA && add_place(work, mapping, ended, err);
    int64_t *counts = work->point.tallies[mapping].counts;
    counts[effect.counts_as]++;
    counts[COUNT_MENDED] += effect.mended;
    return true;
}

static bool sweep(session *work, const struct stop *stop, const struct ended_change *ended, struct error *err)
{
    struct effect effect;
    if (lane_translate_sweep(&work->lanes[stop->mapping], stop->level, ended, work->owner->partition, work->place,
                             &effect, err) &&
        add_rows(work, stop->mapping, &effect, err))
        return true;
    return err->kind == ERROR_DATA && add_place(work, stop->mapping, ended, err);
}

static const struct stop *stop_at(const GArray *stops, guint index)
{
    return &g_array_index(stops, struct stop, index);
}

static bool apply_change(session *work, const struct route *route, const struct ended_change *ended, struct error *err)
{
    /* What is gone through change by change must not share a statement with what came before. */
    bool cut =
        session_batch_reaches(work, 5) || (work->filled.changes > 0 && search_covers_change(work->search, work->place));
    if (cut && !session_write_part(work, err))
        return false;
    if (cut && shutdown_requested())
        return error_set(err, ERROR_OUTAGE, "stopped in the middle of a large unit");
    if (work->filled.changes++ == 0)
        work->filled.first = work->place;
    work->filled.last_offset = work->place.commit_offset;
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
