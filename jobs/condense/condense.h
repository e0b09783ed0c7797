/* Writes a pipeline's committed changes to Avro files. docs/condense.md is the manual. */
#pragma once
#include "apply/apply.h"
#include "jobs/settings.h"

struct condense_request {
    const struct apply_settings *settings; /* its target plays no part */
    const char *folder;
    int64_t file_size; /* a cut ends with the unit that takes a file to this many bytes */
    int64_t file_span; /* and where the commits' time passes a multiple of this */
    bool net;
    bool accepts_gap;
};

/* Goes on from the folder's last cuts to the ends that the topic has now. Returns the report, which the caller owns. */
json_t *condense_run(const struct job_settings *jobs, const struct condense_request *request, struct error *err);

/* How far the folder has got. Reads only its index. */
json_t *condense_report(const struct condense_request *request, struct error *err);
