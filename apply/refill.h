/* A load's cutover: one transaction that replaces some mappings' rows and hands them over to the log.
 * Engines wait while it is open, and then go on from the state that it leaves. */
#pragma once
#include "apply/apply.h"
#include "queue/message.h"

struct refill_request {
    const struct apply_settings *settings;
    const size_t *mappings; /* indexes into the settings' mappings, rising */
    size_t mapping_count;
    const char *id;       /* short, and the same for each try of one job */
    int64_t as_of, until; /* when the copy was begun and finished; both 0 if it precedes all that is not yet applied */
    int64_t layouts_at;   /* the time whose layouts the copy is in, which its records' positions have too */
};

/* Changes nothing. Fails with ERROR_CONFIG if the load would lose changes that the queue can no longer give. */
bool refill_check(const struct refill_request *request, struct error *err);

typedef struct refill refill;
/* Checks again, and empties the tables. `*done` is set, and NULL returned, if this job's cutover has committed before.
 */
refill *refill_begin(const struct refill_request *request, bool *done, struct error *err);
void refill_free(refill *cutover); /* accepts NULL; rolls back unless it has committed */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(refill, refill_free)

/* Takes a record as an insert, through the rules and `on_invalid` of each of the mappings that has its source.
 * `position` says where it lies in the unload, and its `record` counts from 1. Key order is quickest. */
bool refill_add(refill *cutover, const struct change *record, const struct position *position, struct error *err);

struct refill_counts {
    int64_t loaded, filtered, diverted, replayed;
};
/* `counts` has a place for each of the request's mappings. */
bool refill_commit(refill *cutover, struct refill_counts *counts, struct error *err);
