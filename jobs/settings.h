/* `jobs:` and `stats:` in the pipeline file. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

struct job_settings {
    char *home;     /* the work folder as the file has it, where every try looks for the tries before it */
    char *work_dir; /* the same, or what --set gave: where this try writes */
    size_t memory;  /* in bytes */
    bool restart;   /* if not, nothing is synced or checkpointed, and nothing is kept after a failure */
};

enum cycle_kind { CYCLE_DETAIL, CYCLE_DAY, CYCLE_WEEK, CYCLE_MONTH, CYCLE_KINDS };

struct stats_settings {
    char *file, *report;
    char *time_zone;       /* known to GLib */
    int keep[CYCLE_KINDS]; /* how many cycles of each kind */
};
