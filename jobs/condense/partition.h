/* Condenses one partition: takes its messages as apply does, and decides where each cut ends. */
#pragma once
#include "jobs/condense/condense.h"
#include "jobs/runner.h"

/* From the end of the cut `last` up to `held.end`. Of the job's `total` messages, `done` came before. A shutdown
 * request ends the cut in hand, and then fails. */
struct condense_share {
    const struct condense_request *request;
    job *current;
    queue *queue;
    int partition;
    const json_t *last;
    struct offsets held;
    int64_t done, total;
};
bool condense_partition(const struct condense_share *share, struct error *err);
