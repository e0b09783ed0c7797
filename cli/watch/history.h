/* The last half hour of lag and throughput, for the status page. Pure. */
#pragma once
#include "cli/watch/lag.h"

#define HISTORY_SPAN (1800 * SECOND)

enum trace { TRACE_CAPTURE_LAG, TRACE_APPLY_LAG, TRACE_PUBLISHED, TRACE_APPLIED, TRACES };

struct moment {
    int64_t at;
    double values[TRACES]; /* seconds, or changes a second */
};

/* A count as it stood at some time, and how fast it had risen by then. */
struct rate {
    int64_t at, count;
    double per_second;
};

/* Starts as {0}. */
struct history {
    GArray *moments; /* oldest first */
    struct rate published, applied;
};

void history_add(struct history *past, const struct facts *seen, const json_t *report);
void history_clear(struct history *past);
