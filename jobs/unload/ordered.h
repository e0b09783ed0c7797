/* An unload in key order, as two phases of a job and a reader for the phases after them. A file that is in order
 * already is read where it lies. Each of the three fails with ERROR_DATA at a duplicate key. */
#pragma once
#include "jobs/runner.h"
#include "jobs/unload/reader.h"

struct ordered_input {
    const struct unload_subject *subject;
    const struct unload_file *file;
    const char *name; /* of its work file, and of its part of the job's state */
    bool for_merging; /* every record must have a key and its place in the order, and the file gets a digest */
};

bool ordered_check(job *current, const struct ordered_input *input, struct error *err);
bool ordered_sort(job *current, const struct ordered_input *input, struct error *err);

/* What the check found. The digest is of the keys and the redacted records, whatever their order and framing. */
int64_t ordered_count(job *current, const struct ordered_input *input);
uint64_t ordered_digest(job *current, const struct ordered_input *input);

typedef struct ordered_reader ordered_reader;
ordered_reader *ordered_open(job *current, const struct ordered_input *input, struct error *err);
/* As unload_next. Fails at the end if the file is no longer the one that was checked. */
bool ordered_next(ordered_reader *reader, struct unload_record *record, struct error *err);
void ordered_close(ordered_reader *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ordered_reader, ordered_close)
