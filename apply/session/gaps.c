/* What a recorded loss means to each mapping: it needs a load, unless it was loaded from a copy taken after the loss.
 */
#include "apply/session/parts.h"

#include "base/log.h"

bool session_needs_load(session *work, size_t mapping, const char *reason, struct error *err)
{
    struct tally *tally = &work->point.tallies[mapping];
    if (tally->needs_load != NULL)
        return true;
    /* This makes the table lenient, and a table is strict or lenient for a whole batch. */
    if (work->filling != NULL && !batch_is_empty(work->filling)) {
        if (!session_write_part(work, err))
            return false;
        session_note_change(work);
    }
    tally_needs_load(tally, reason);
    log_warning("mapping \"%s\" needs a load: %s", work->names[mapping], reason);
    work->submitted_offset = -1;
    return true;
}

static bool lists_source(const json_t *sources, const char *source)
{
    size_t index;
    const json_t *name;
    json_array_foreach (sources, index, name) {
        if (g_strcmp0(json_string_value(name), source) == 0)
            return true;
    }
    return false;
}

bool take_gap(session *work, const struct note *note, struct error *err)
{
    g_autoptr(json_t) gap = json_from_bytes(note->text);
    const json_t *taken_up = json_object_get(gap, "sources");
    const char *what = json_member_text(gap, "what");
    /* A source that capture has just taken up is complete from here. Where a lost log ends, the next message tells. */
    if (taken_up == NULL) {
        g_free(work->point.open_gap);
        work->point.open_gap = g_strdup(what);
    }
    for (size_t i = 0; i < work->settings->mapping_count; i++) {
        struct tally *tally = &work->point.tallies[i];
        if (taken_up != NULL && !lists_source(taken_up, work->lanes[i].mapping->source))
            continue;
        tally->complete_from = MAX(tally->complete_from, note->order_time);
        int64_t copied_at = tally->window.as_of != 0 || taken_up == NULL ? tally->window.as_of : tally->loaded_at;
        if (copied_at != 0 && copied_at >= note->order_time)
            continue;
        if (taken_up != NULL && (tally->spill.state == STATE_ACTIVE || tally->spill.state == STATE_SPILLING)) {
            if (tally->spill.state == STATE_ACTIVE)
                log_warning("mapping \"%s\" is spilling until it is loaded and activated: %s", work->names[i], what);
            spill_for_lack_of_rows(&work->point, work->settings->mappings, i);
        } else if (!session_needs_load(work, i, what, err)) {
            return false;
        }
    }
    return true;
}

bool close_gap(session *work, int64_t time, struct error *err)
{
    g_autofree char *what = g_steal_pointer(&work->point.open_gap);
    for (size_t i = 0; i < work->settings->mapping_count; i++) {
        struct tally *tally = &work->point.tallies[i];
        tally->complete_from = MAX(tally->complete_from, time);
        if (tally->window.as_of != 0 && tally->window.as_of < time && !session_needs_load(work, i, what, err))
            return false;
    }
    return true;
}

bool take_loss(session *work, int64_t time, struct error *err)
{
    for (size_t i = 0; i < work->settings->mapping_count; i++) {
        struct tally *tally = &work->point.tallies[i];
        tally->complete_from = MAX(tally->complete_from, time + 1);
        if (tally->window.as_of <= time && (work->wanted == NULL || !work->wanted[i]) &&
            !session_needs_load(work, i, "changes were removed from the queue before they were applied", err))
            return false;
    }
    return true;
}

void session_drop_units(session *work)
{
    assembler_drop_saved(work->units);
    assembler_free(work->units);
    work->units = assembler_new(session_assembler_hooks(work));
}

bool session_skip_loss(session *work, int64_t offset, int64_t time, struct error *err)
{
    stream_cursor_skip_to(&work->point.cursor, offset);
    work->point.rebuilding = false;
    spill_start_over(&work->point);
    session_drop_units(work);
    return take_loss(work, time, err);
}

bool take_cut_unit(session *work, const struct message *message, struct error *err)
{
    return message->kind != MESSAGE_MARKER || take_loss(work, message->position.time, err);
}
