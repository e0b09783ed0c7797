/* The load job: checks an unload, sorts it if need be, and replaces its mappings' rows in one transaction. */
#pragma once
#include "jobs/runner.h"
#include "jobs/unload/reader.h"

struct load_request {
    const struct unload_subject *subject;
    struct unload_file file;
    int64_t as_of, until; /* 0 if not given. `until` then is when the job's first try began */
};

/* An array with an object of counts for each mapping; empty if an earlier try had committed. The caller owns it. */
json_t *load_run(const struct job_settings *jobs, const struct load_request *request, struct error *err);
