/* Turns sorted events into counts, and says which must be carried to the next run. However the messages are split
 * among runs, the counts add up to the same. Memory does not grow with a unit's changes. Pure. */
#pragma once
#include "jobs/sorter.h"
#include "jobs/stats/counts.h"
#include "jobs/stats/events.h"

struct units_setup {
    size_t mapping_count; /* ALL_MAPPINGS included */
    int64_t horizon;      /* every partition has been read past this time. INT64_MAX if there is only one */
    int64_t now;
    /* The counts of the hour in which `time` lies. They last until the next call. */
    struct counts *(*counts_at)(void *context, int64_t time, int64_t mapping);
    bool (*carry)(void *context, struct bytes key, struct bytes event, struct error *err);
    void *context;
};

typedef struct unit_counter unit_counter;
unit_counter *unit_counter_new(struct units_setup setup);
void unit_counter_free(unit_counter *units); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unit_counter, unit_counter_free)

bool unit_counter_add(unit_counter *units, struct sorted_record event, struct error *err);
/* Call it after the last event. `*open` is how many units have changes with no outcome yet. */
bool unit_counter_finish(unit_counter *units, int64_t *open, struct error *err);
