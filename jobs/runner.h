/* Runs a long job as named phases, with a checkpoint after each, so that a failure costs one phase. docs/jobs.md is
 * the manual. A phase may be cut off anywhere, even after its last step, and is then run again from its start: what it
 * does outside its work files must bear repeating, and job_id tells a repeat from a new job. */
#pragma once
#include "base/error.h"
#include "base/json.h"
#include "jobs/settings.h"
#include "jobs/sorter.h"

typedef struct job job;

struct phase {
    const char *name; /* one word */
    bool (*run)(job *current, void *context, struct error *err);
    /* May be NULL. Asked before a finished phase is skipped: is what it left outside its work files still there? If
     * not, the job goes on from this phase. */
    bool (*still_holds)(job *current, void *context);
};

struct job_plan {
    const char *pipeline; /* its name */
    const char *kind;     /* the command, such as "load" */
    const char *subject;  /* such as the mapping; may be NULL. One job of a kind and subject runs at a time */
    /* The job starts over if any of these two changed since the last try, and says which. */
    const char *const *inputs; /* paths, and then NULL. May be NULL. One that changes during a try fails it */
    const json_t *settings;    /* an object of all else that shapes the result; may be NULL. It is saved: no secrets */
    const struct phase *phases;
    size_t phase_count;
    void *context; /* handed to each phase. What a finished phase put there is gone in the next try: use job_state */
};

/* Runs the phases that are left, and deletes the work files. From here on SIGTERM and SIGINT request a shutdown.
 * Returns the job's last state, which the caller owns, or NULL. */
json_t *job_run(const struct job_settings *settings, const struct job_plan *plan, struct error *err);

/* The same for each try of one job, and never used again. Lower-case letters, digits and '-'; at most 40. */
const char *job_id(const job *current);
/* When the job's first try began. */
int64_t job_started(const job *current);
/* A small object for phases to hand results on in. A try starts with it as the last finished phase left it. */
json_t *job_state(job *current);

/* Both give the whole memory limit, which the caller divides if it fills several sorters at once. The path lasts as
 * long as the job. `name` is a plain file name. */

/* Names a work file that this phase writes, and that does not exist yet. Later phases only read it. */
struct work_file job_new_file(job *current, const char *name);
/* Finds one that this or an earlier phase named, in whichever folder that try used. */
struct work_file job_file(job *current, const char *name);

/* Shows how far the phase is, in any unit, and the time left; `total` is 0 if unknown. Cheap enough to call for each
 * record, from the job's thread. Fails once a shutdown is requested, and the phase then returns false. */
bool job_progress(job *current, int64_t done, int64_t total, struct error *err);

/* Fails if an input has changed since the try began. The runner asks after each phase but the last. */
bool job_check_inputs(const job *current, struct error *err);

/* The pipeline's unfinished jobs, as an array of the objects that docs/jobs.md describes. The caller owns it. */
json_t *jobs_list(const struct job_settings *settings, const char *pipeline, struct error *err);
/* Deletes the checkpoint and work files of a job that is not running. Returns its entry of the list, likewise. */
json_t *jobs_abandon(const struct job_settings *settings, const char *pipeline, const char *id, struct error *err);
