/* Reads the CDC topic for what would make a repair unsafe: a change that the table did not have yet when it was read,
 * and, to a row that is to be mended, a change that is still open or that the unload lacks. */
#pragma once
#include "jobs/verify/parts.h"

typedef struct witness witness;
/* `progress` is verify_read_progress's, from when the tables were read. */
witness *witness_new(job *current, struct verify *run, const json_t *progress, struct error *err);
void witness_free(witness *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(witness, witness_free)

/* Before the first reading: a row that is to be mended. */
void witness_watch(witness *reader, const struct finding_head *finding);

/* Reads on to the topic's end. Fails with ERROR_CONFIG if a repair is not safe. */
bool witness_read(witness *reader, struct error *err);
/* Whether the topic still has its first messages, so that no change can have gone unseen. */
bool witness_saw_all(const witness *reader);
