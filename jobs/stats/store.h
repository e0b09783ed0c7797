/* The statistics file, whose tables docs/stats.md describes. It changes only in the job's last phase, in one
 * transaction, which also moves the bookmarks: so a message is counted once, whatever fails. */
#pragma once
#include "base/json.h"
#include "jobs/sorter.h"
#include "jobs/stats/calendar.h"
#include "jobs/stats/counts.h"

/* One row of the table of counts. */
struct cycle_row {
    enum cycle_kind kind;
    struct slot slot;
    char mapping[64];
    struct counts counts;
};

typedef struct stats_store stats_store;
/* Unless it `writes`, a missing file is not created, and reads as an empty one. */
stats_store *store_open(const char *path, bool writes, struct error *err);
void store_close(stats_store *store); /* accepts NULL; rolls back what was not committed */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stats_store, store_close)

/* What the last run left for the next, with that run's job id as "job"; at first, an empty object. The store owns it.
 */
const json_t *store_state(const stats_store *store);

typedef bool (*sorted_visitor)(void *context, struct sorted_record event, struct error *err);
bool store_visit_carried(stats_store *store, sorted_visitor visit, void *context, struct error *err);
bool store_has_exception(stats_store *store, struct bytes id, bool *has, struct error *err);
/* Adds to `row` what the file has for it. */
bool store_add_stored(stats_store *store, struct cycle_row *row, struct error *err);

/* For a store that writes. It holds the write lock, and has seen `store_state`, from the moment that it is opened. */
bool store_drop_carried(stats_store *store, struct error *err);
bool store_put_carried(stats_store *store, struct sorted_record event, struct error *err);
bool store_put_exception(stats_store *store, struct bytes id, struct error *err);
bool store_put_row(stats_store *store, const struct cycle_row *row, struct error *err);
/* An object with "topic", "partition", "first", "last" and "noticed". */
bool store_put_gap(stats_store *store, const json_t *gap, struct error *err);
/* Keeps the newest `keep` cycles of the kind. One that is deleted stays so, or late changes would bring a part back. */
bool store_age(stats_store *store, enum cycle_kind kind, int keep, struct error *err);
bool store_commit(stats_store *store, const json_t *state, struct error *err);

enum stats_view { VIEW_DETAIL, VIEW_HOUR, VIEW_DAY, VIEW_WEEK, VIEW_MONTH, VIEWS };

/* The rows of the view's newest `cycles`, as objects, by period and then mapping, with ALL_MAPPINGS last. The caller
 * owns the array. */
json_t *store_rows(stats_store *store, enum stats_view view, int cycles, struct error *err);
/* The gaps as store_put_gap took them, newest first. The caller owns the array. */
json_t *store_gaps(stats_store *store, struct error *err);
