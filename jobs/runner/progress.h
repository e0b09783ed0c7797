/* A phase's progress: a line redrawn in place on a terminal, and otherwise a line in the log now and then. */
#pragma once
#include <stdint.h>

struct progress {
    const char *title, *phase;
    int64_t began, next_report;
    int64_t done; /* as last reported; a count that starts anew within the phase starts a new estimate */
};

struct progress_text {
    char text[80];
};

/* As "40%, about 3 min left". `elapsed` is in microseconds. Pure. */
struct progress_text progress_describe(int64_t done, int64_t total, int64_t elapsed);

struct progress progress_begin(const char *title, const char *phase);
void progress_update(struct progress *shown, int64_t done, int64_t total);
void progress_end(void);
