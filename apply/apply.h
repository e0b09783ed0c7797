/* The apply engine: writes a pipeline's committed units to its target, exactly once. */
#pragma once
#include <stdatomic.h>

#include "apply/target_settings.h"
#include "base/json.h"
#include "queue/queue.h"
#include "schema/mapping.h"

/* Past either, the engine stops where it would have diverted a change. */
struct exception_limits {
    int64_t open;
    int percent; /* of a mapping's recent changes */
};

struct apply_settings {
    const char *pipeline;
    struct mapping *const *mappings;
    size_t mapping_count;
    const struct target_settings *target;
    const struct queue_settings *queue;
    const char *topic, *exception_topic, *uow_topic;
    int partitions;
    enum retention retention; /* of `topic`, if it is to be created */
    struct exception_limits limits;
    /* Once this is set, apply what the topic then holds, and return. NULL: follow the topic. */
    const atomic_bool *finish;
    int64_t patience; /* with an outage */
    bool stands_in;   /* for the partition's engine, without replacing it, and only for as long as that is silent */
};

/* Returns true on a shutdown too. Whatever happens, the next run goes on from the target's checkpoint. */
bool apply_run(const struct apply_settings *settings, struct error *err);

/* Tries the connection to the target and the fit of those tables that exist, and creates nothing.
 * `missing` has a place for each mapping, or is NULL. */
bool apply_check(const struct target_settings *settings, struct mapping *const *mappings, size_t mapping_count,
                 bool *missing, struct error *err);

/* An object for `status`, from the target's checkpoints and the topic's ends. The caller owns it. */
json_t *apply_report(const struct apply_settings *settings, queue *handle, struct error *err);
