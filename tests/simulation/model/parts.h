/* What the model's files share. */
#pragma once
#include "apply/checkpoint.h"
#include "model/model.h"

/* One table's rows of one partition. */
struct share {
    size_t table;
    int partition;
    const struct tally *tally; /* as the checkpoint has it */
    int64_t read_to;           /* the checkpoint's offset */
    int64_t applied_to;        /* the table is to have the units that ended before this offset */
    int64_t as_of, until;      /* of the last copy loaded, or 0 */
    bool has_skipped;          /* past messages that retention took, which no count covers */
    bool was_ordered;          /* a command has changed the table or its state */

    /* Of the committed changes before `applied_to`: */
    int64_t counts[COUNT_KINDS];
    int64_t doubtful; /* those of units in doubt, which may count as superseded instead */
    int64_t diverted_by_loads;
};

/* A row of the ledger. */
struct exception_row {
    const struct event *change;
    size_t table;
    int partition;
    bool is_open, is_dismissed, is_recycled, is_loaded;
};

/* Checks each row by itself, and returns them all. */
const GArray *ledger_read(void);
void ledger_forget(void);

static inline bool table_wants(size_t table, const struct event *change)
{
    return change != NULL && event_writes(change) &&
           (site.tables[table].kind == ANY_KIND || site.tables[table].kind == change->record_kind);
}

static inline bool share_has(const struct share *share, const struct record *record)
{
    return record->partition == share->partition && record->source == site.tables[share->table].source;
}

void check_rows(const struct share *share, const GArray *exceptions);
/* A digest of the share's rows. */
uint64_t digest_rows(const struct share *share);

/* Adds the changes whose units ended from `first` up to `applied_to`. */
void count_delivered(struct share *share, int64_t first, const GArray *exceptions);
void check_counts(const struct share *share);
