/* Applies one partition: feeds a session from the queue, and starts another after an outage or a failed batch. */
#pragma once
#include "apply/apply.h"

enum engine_step {
    STEP_WORKED,
    STEP_IDLE,   /* no message was waiting */
    STEP_OUTAGE, /* it has dropped all that it held, and the next step starts from the target's checkpoint */
    /* After these, only free it. */
    STEP_DONE,     /* at a shutdown, or at the end that `settings->finish` asks for */
    STEP_REPLACED, /* another engine has taken the partition */
    STEP_FAILED,
};

bool engine_ensure_topics(queue *handle, const struct apply_settings *settings, struct error *err);

/* Borrows its arguments. The first step takes the partition over. */
struct engine *engine_new(const struct apply_settings *settings, int partition, queue *handle,
                          struct engine_progress *progress);
/* Connects, or takes a few messages, or finishes. Unless it `waits`, it never waits for a message.
 * Fills `err` for STEP_OUTAGE, STEP_REPLACED and STEP_FAILED. */
enum engine_step engine_step(struct engine *engine, bool waits, struct error *err);
void engine_free(struct engine *engine); /* accepts NULL; what was not committed is dropped */

/* Steps an engine, with a queue of its own, and waits out its outages. Returns one of the last three steps.
 * To stop this engine alone, give its thread a flag with shutdown_set_own_flag. */
enum engine_step engine_run(const struct apply_settings *settings, int partition, struct engine_progress *progress,
                            struct error *err);
