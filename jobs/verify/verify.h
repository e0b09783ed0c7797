/* The verify job: compares the target's rows with those that an unload gives, and mends them where that is safe. */
#pragma once
#include "jobs/unload/reader.h"

struct verify_request {
    const struct unload_subject *subject;
    struct unload_file file;
    bool repair;
    int64_t as_of; /* when the unload was begun, or 0 if not given */
    /* Called in the last phase for each finding, with a line of JSON and a line for people. */
    void (*report)(void *context, struct bytes json, struct bytes text);
    void *context;
};

/* An object that the caller owns. `mappings` has counts for each; `read_at` is when the target was read; `refusal`, if
 * it is there, has the `cause` and `hint` of a repair that was not safe. */
json_t *verify_run(const struct job_settings *jobs, const struct verify_request *request, struct error *err);
