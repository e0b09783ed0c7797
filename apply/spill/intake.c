/* What becomes of the changes of a mapping that is not active: they are spilled, or dropped and counted. */
#include "apply/session/parts.h"

enum count spill_counts_as(const struct spill *spill, enum fate fate, int64_t commit_offset)
{
    if (fate == FATE_ROLLED_BACK)
        return COUNT_ROLLED_BACK;
    return commit_offset < spill->discard_before ? COUNT_DISCARDED : COUNT_SPILLED;
}

void spill_drop(session *work, const struct stop *stop, const struct ended_change *ended)
{
    if (ended->fate != FATE_COMMITTED)
        return;
    /* An exception that this change comes after must not be recycled over a table that was rebuilt. */
    struct entry *entry = stop->own ? ledger_find(work->ledger, stop->mapping, &ended->message.change) : NULL;
    if (entry != NULL && !entry->loaded)
        ledger_close(work->ledger, entry, EXCEPTION_SUPERSEDED);
    if (!stop->own)
        ledger_sweep(work->ledger, stop->mapping, ended->message.change.key, true);
}

/* Rolled-back changes go too, since a copy that is loaded meanwhile may have caught them. */
static void write_entry(session *work, size_t leader, const struct ended_change *ended)
{
    struct spill *spill = &work->point.tallies[leader].spill;
    struct message message = {.kind = MESSAGE_SPILLED,
                              .origin = ended->message.origin,
                              .epoch = spill->generation,
                              .sequence = ++spill->written,
                              .spilled = {.change = ended->encoded,
                                          .marker = work->message,
                                          .marker_offset = work->place.commit_offset,
                                          .fate = ended->fate,
                                          .unsure = ended->unsure}};
    memcpy(message.stream, ended->message.stream, STREAM_ID_LENGTH);
    spill->check += spill_entry_check(work->place.commit_offset, ended->message.change.ordinal);
    if (spill->written == spill->applied + 1)
        spill->oldest_at = g_get_real_time();
    outlet_queue(&work->outgoing, (int64_t)leader, &message, &work->cells);
}

void spill_take(session *work, const struct stop *stop, const struct ended_change *ended)
{
    struct tally *tally = &work->point.tallies[stop->mapping];
    const struct spill *spill = &work->point.tallies[tally->leader].spill;
    tally->counts[COUNT_ROLLED_BACK] -= stop->own && ended->revived;
    if (spill->state == STATE_PARKED) {
        tally->counts[ended->fate == FATE_ROLLED_BACK ? COUNT_ROLLED_BACK : COUNT_PARKED] += stop->own;
        tally_note_end(tally, work->marker);
        tally->spill.needs_basis = true;
        spill_drop(work, stop, ended);
        return;
    }
    tally->counts[spill_counts_as(spill, ended->fate, work->place.commit_offset)] += stop->own;
    /* One entry serves the whole family. */
    if (work->spilled_for[tally->leader] != work->delivered) {
        work->spilled_for[tally->leader] = work->delivered;
        write_entry(work, tally->leader, ended);
    }
}
