/* Reads a REPRO or HD unload as the inserts that capture would have published for its records, redacted. */
#pragma once
#include "jobs/runner.h"
#include "jobs/unload/subject.h"

#define ANY_COUNT (-1)

struct unload_file {
    const char *path;
    const char *address_path; /* may be NULL */
    int64_t records;          /* how many it must have, or ANY_COUNT */
};

/* What a record's key says of it. */
enum standing {
    RECORD_KEYED,    /* no other may have the key */
    RECORD_TWIN,     /* an IMS segment with no unique key: `order` ends in a hash of its data */
    RECORD_UNWANTED, /* the subject is `loose`, and its mappings leave the record out */
    RECORD_CUT,      /* it ends before its key does */
};

struct unload_record {
    struct change change; /* `after` is absent at the end of the file */
    struct position position;
    struct bytes order; /* sorts by key, and for IMS hierarchically */
    enum standing standing;
};

typedef struct unload_reader unload_reader;
/* Borrows both. */
unload_reader *unload_open(const struct unload_subject *subject, const struct unload_file *file, struct error *err);
void unload_close(unload_reader *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unload_reader, unload_close)

/* The record lasts until the next call. Fails with ERROR_DATA if the file is not whole or not of its format. */
bool unload_next(unload_reader *reader, struct unload_record *record, struct error *err);
/* In bytes, as a record's `position.offset` is. */
int64_t unload_size(const unload_reader *reader);

/* As job_run, for a job over `files`, which must be plain files. Fills in the plan's pipeline, subject and inputs. */
json_t *unload_job_run(const struct job_settings *jobs, struct job_plan work, const struct unload_subject *subject,
                       const struct unload_file *files, size_t file_count, struct error *err);
