/* What is counted for one mapping over one period. Pure. */
#pragma once
#include "base/avro_binary.h"

/* The name under which the pipeline as a whole is counted. No mapping can have it. */
#define ALL_MAPPINGS "*"

enum measure {
    MEASURE_INSERTS,
    MEASURE_UPDATES,
    MEASURE_DELETES,
    MEASURE_BYTES,
    MEASURE_COMMITS,
    MEASURE_ROLLBACKS,
    MEASURE_EXCEPTIONS,
    MEASURE_LARGEST_UOW,
    MEASURE_LONGEST_DELAY, /* in milliseconds */
    MEASURE_DELAYED,       /* how many changes have a capture delay */
    MEASURES
};

struct counts {
    int64_t of[MEASURES];
    double total_delay; /* in milliseconds. Replaying years of old logs would overflow an integer */
};

static inline void counts_add(struct counts *sum, const struct counts *more)
{
    for (int i = 0; i < MEASURES; i++) {
        bool is_peak = i == MEASURE_LARGEST_UOW || i == MEASURE_LONGEST_DELAY;
        sum->of[i] = is_peak ? MAX(sum->of[i], more->of[i]) : sum->of[i] + more->of[i];
    }
    sum->total_delay += more->total_delay;
}

/* The counts of one hour, as the work file of a DETAIL cycle has them. */
struct hour_row {
    int64_t start;
    int64_t mapping; /* an index into the list of names that the statistics file keeps; 0 is ALL_MAPPINGS */
    struct counts counts;
};
