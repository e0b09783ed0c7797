/* The diff job: compares two unloads by key, and publishes what changed as one unit of work. */
#pragma once
#include "jobs/unload/reader.h"

struct diff_request {
    const struct unload_subject *subject;
    struct unload_file files[2]; /* the old, and the new */
    int64_t as_of;               /* from when the source is as the new one has it; 0 for when the job began */
    const char *label;           /* may be NULL */
    const struct unload_subject *old_subject; /* if the old one is in other layouts; else NULL */
};

/* An object with `inserted`, `updated`, `deleted`, and `repeated` if the topic had it all. The caller owns it. */
json_t *diff_run(const struct job_settings *jobs, const struct diff_request *request, struct error *err);
