/* Promise 5: each change is counted once, and as what became of it. */
#include "model/parts.h"

#include <inttypes.h>

#include "model/topic.h"
#include "world/scheduler.h"

static bool ended_between(const struct share *share, const struct event *change, int64_t first, int64_t end)
{
    return topic_ended_at(change) >= first && topic_ended_at(change) < end && change->is_logged &&
           share_has(share, change->record);
}

static bool is_diverted(const struct share *share, const struct event *change, const GArray *exceptions)
{
    for (guint i = 0; i < exceptions->len; i++) {
        const struct exception_row *row = &g_array_index(exceptions, struct exception_row, i);
        if (row->change == change && row->table == share->table && !row->is_loaded)
            return true;
    }
    return false;
}

static enum count count_of(const struct share *share, const struct event *change, const GArray *exceptions)
{
    if (change->unit->end->time < share->as_of)
        return COUNT_DISCARDED;
    if (is_diverted(share, change, exceptions))
        return COUNT_DIVERTED;
    bool had_row = change->before != NULL && (!change->has_before_image || table_wants(share->table, change->before));
    if (table_wants(share->table, change))
        return had_row ? COUNT_UPDATED : COUNT_INSERTED;
    return had_row ? COUNT_DELETED : COUNT_FILTERED;
}

void count_delivered(struct share *share, int64_t first, const GArray *exceptions)
{
    if (first >= share->applied_to)
        return;
    for_events (change) {
        if (!ended_between(share, change, first, share->applied_to) || change->undone_at != NEVER)
            continue;
        if (change->unit->in_doubt)
            share->doubtful++;
        else
            share->counts[count_of(share, change, exceptions)]++;
    }
}

static void check_count(const struct share *share, const char *what, int64_t found, int64_t least, int64_t most)
{
    require(found >= least && found <= most,
            "table \"%s\" counts %" PRId64 " changes as %s in partition %d, where there are %" PRId64 " to %" PRId64,
            site.tables[share->table].name, found, what, share->partition, least, most);
}

static void check_kind(const struct share *share, enum count count, int64_t least, int64_t most)
{
    check_count(share, count_names[count], share->tally->counts[count], least, most);
}

void check_counts(const struct share *share)
{
    int64_t ended = 0, undone = 0, waiting = 0, total = -share->diverted_by_loads;
    for_events (change) {
        if (!ended_between(share, change, 0, share->read_to))
            continue;
        ended++;
        undone += change->undone_at != NEVER;
        waiting += change->undone_at == NEVER && topic_ended_at(change) >= share->applied_to;
    }
    for (int count = 0; count <= COUNT_PARKED; count++)
        total += share->tally->counts[count];
    check_count(share, "ended", total, ended, ended);
    check_kind(share, COUNT_ROLLED_BACK, undone, undone);
    for (enum count count = COUNT_INSERTED; count <= COUNT_DIVERTED; count++) {
        int64_t least = share->counts[count] + (count == COUNT_DIVERTED ? share->diverted_by_loads : 0);
        if (count != COUNT_ROLLED_BACK)
            check_kind(share, count, least, least + (count != COUNT_SKIPPED ? share->doubtful : 0));
    }
    /* The rest were spilled, discarded or parked. */
    check_kind(share, COUNT_SPILLED,
               share->tally->spill.discard_before == 0 && share->tally->leader == share->table ? waiting : 0, waiting);
    check_kind(share, COUNT_DISCARDED, share->counts[COUNT_DISCARDED], share->was_ordered ? ended : 0);
    check_kind(share, COUNT_PARKED, 0, share->was_ordered ? ended : 0);
    if (share->until == 0 && share->tally->needs_load == NULL)
        check_kind(share, COUNT_CONFLICTS, 0, 0);
}
