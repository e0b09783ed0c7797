/* Applies one partition: feeds a session from the queue, and starts another after an outage or a failed batch. */
#pragma once
#include "apply/apply.h"

/* Written by the engine, and read by any thread. */
struct engine_progress {
    _Atomic int64_t applied; /* changes, in this run */
    _Atomic int64_t backlog; /* messages */
    _Atomic int64_t open_units;
};

/* `missing` says which mappings had no table before any partition's engine could create it. It may be NULL. */
bool engine_run(const struct apply_settings *settings, int partition, const bool *missing,
                struct engine_progress *progress, struct error *err);
