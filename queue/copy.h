/* Copying a topic to another, on any two queues, up to the end that it has at the start.
 * Partitions go one after another, each in order, so one place says how far a copy has got. */
#pragma once
#include "queue/copy_end.h"
#include "queue/copy_filter.h"

#define EVERY_PARTITION (-1)

struct copy_place {
    int partition;
    int64_t offset;
};

struct copy_request {
    const struct copy_end *from, *to;
    struct copy_selection selection;
    int partition;          /* the only one to read, or EVERY_PARTITION */
    struct offsets offsets; /* in each partition */
    struct copy_place resume_at;
    int to_partitions; /* if not 0, the destination has so many, and partition p goes to p modulo that */
    bool dry_run;
};

struct copy_result {
    int64_t read, copied, bytes;
    int partitions; /* the source's */
    bool creates;   /* the destination was missing */
};

/* On failure, and on a shutdown request, the error says how much was copied and where to resume. */
bool queue_copy(const struct copy_request *request, struct copy_result *result, struct error *err);
