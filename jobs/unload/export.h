/* Writes what a records: target holds of a data set or database as its unload, in key order and from one snapshot. */
#pragma once
#include "jobs/unload/subject.h"

struct export_request {
    const struct unload_subject *subject;
    const char *path;
    size_t block_size;
    /* For an ESDS or RRDS, either or neither: */
    const char *address_path;
    bool address_prefix;
};

/* Sets `*count` to the records or segments written. */
bool export_run(const struct export_request *request, int64_t *count, struct error *err);
