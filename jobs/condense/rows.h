/* Takes each entry to the files that it belongs in. A committed change becomes a record for each row that apply would
 * write for it. Whatever gives no such record goes to the cut's file of the rest. */
#pragma once
#include "apply/apply.h"
#include "jobs/condense/cut.h"

typedef struct row_maker row_maker;
/* `out` may be NULL for one that only judges. */
row_maker *row_maker_new(const struct apply_settings *settings, int partition, cut_writer *out, struct error *err);
void row_maker_free(row_maker *rows); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(row_maker, row_maker_free)

/* What the records show of a change. */
struct shown_change {
    const struct message *message;
    int64_t commit_time;
    bool cancelled; /* it deletes what the cut itself inserted, so only its descendants have records of it */
};

/* `shown` is NULL for an entry that is not a committed change. */
bool rows_put(row_maker *rows, const struct condensed_entry *entry, const struct shown_change *shown,
              struct error *err);
/* Lets go of the cut's files, and adds to its totals. */
void rows_end_cut(row_maker *rows, json_t *description);

enum standing {
    STANDS_ALONE,       /* it is invalid, or its row is not told by its raw key */
    STANDS_FOR_EARLIER, /* it can replace earlier changes to its key, but takes descendants with it */
    STANDS_FOR_ANY,     /* and a later one can replace it */
};
enum standing rows_judge(row_maker *rows, const struct message *change);
/* Whether each of the source's mappings has one layout at both times. */
bool rows_share_layout(row_maker *rows, struct bytes source, int64_t earlier, int64_t later);
