/* The job's phases, whose context is the struct stats_request, and what they hand on.
 *
 * The job's state has "base", the id of the last job in the statistics file when this one read it; "next", the state
 * that the file gets at the cutover; and "gaps" and "messages", which this run found. */
#pragma once
#include "jobs/runner.h"
#include "jobs/stats/stats.h"
#include "jobs/stats/store.h"

#define FILE_EVENTS "events"                 /* by struct event_key */
#define FILE_EXCEPTIONS "exceptions"         /* a struct hour_row for each, by a hash of what identifies it */
#define FILE_DETAIL "detail"                 /* of struct hour_row; an hour may come more than once */
#define FILE_CARRIED "carried"               /* the events for the next run, with their keys */
#define FILE_NEW_EXCEPTIONS "new-exceptions" /* the hashes of those that this run counted */
#define FILE_ADDITIONS "additions"           /* of struct cycle_row: what each hour adds to each kind of cycle */
#define FILE_CYCLES "cycles"                 /* of struct cycle_row: the rows as they will be */

bool stats_read(job *current, void *context, struct error *err);
bool stats_summarise(job *current, void *context, struct error *err);
bool stats_update(job *current, void *context, struct error *err);
bool stats_cut_over(job *current, void *context, struct error *err);

static inline json_t *stats_next_state(job *current)
{
    return json_object_get(job_state(current), "next");
}

/* Calls `visit` for each record of a work file, and shows that as the phase's progress. */
bool stats_visit_file(job *current, const char *name, sorted_visitor visit, void *context, struct error *err);
