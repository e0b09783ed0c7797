/* A Kafka transaction has a time limit, so a huge unit is cut into several. Each part commits with a whole checkpoint,
 * which stands just before the unit's marker and says how many of its changes each mapping has had. */
#include "apply/session/parts.h"

#define PART_CHANGES 100000
#define PART_BYTES ((int64_t)128 * 1024 * 1024)

/* A replay is one transaction, and what a rollback has put back is known only in memory. */
bool cut_is_due(const session *work)
{
    return (work->uncut.changes >= PART_CHANGES || work->uncut.bytes >= PART_BYTES) &&
           work->target->ops->publish != NULL && work->wanted == NULL && !work->point.rebuilding &&
           g_hash_table_size(work->restored) == 0;
}

static bool cut(session *work, struct error *err)
{
    struct checkpoint *point = &work->point;
    for (struct tally *tally = point->tallies; tally < point->tallies + point->mapping_count; tally++) {
        if (!cut_has_passed(work, tally)) {
            tally->cut_offset = work->place.commit_offset;
            tally->cut_ordinal = work->place.ordinal - 1;
        }
    }
    const struct message *marker = work->marker;
    int64_t unnumbered = 0;
    int64_t *sequence =
        marker->sequence != NO_SEQUENCE ? &stream_origin(&point->cursor, marker->origin)->sequence : &unnumbered;
    --*sequence;
    point->cursor.next_offset--;
    bool committed = session_commit_part(work, err);
    point->cursor.next_offset++;
    ++*sequence;
    return committed;
}

/* A spill is cut between its entries, and cascades stay with the delete that they follow. */
bool cut_if_due(session *work, const struct ended_change *change, struct error *err)
{
    bool is_due = cut_is_due(work) && work->unspilling == NO_MAPPING &&
                  work->point.cursor.next_offset == work->place.commit_offset + 1 &&
                  change->message.change.operation != OPERATION_CASCADE;
    if (is_due && !cut(work, err))
        return false;
    work->uncut.changes++;
    work->uncut.bytes += (int64_t)change->encoded.length;
    return true;
}
