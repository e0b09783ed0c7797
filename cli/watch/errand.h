/* Work that may hang, done on a thread of its own so that whoever asks can give up on it. One thread asks. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

/* Starts as {0}, with the first four set. While `thread` is set, `context` is that thread's alone. */
struct errand {
    const char *party; /* who may fail to answer, such as "the target" */
    bool (*work)(void *context, struct error *err);
    void *context;
    const atomic_bool *give_up; /* ends a wait, as a shutdown does; may be NULL */

    GThread *thread;
    GAsyncQueue *ended;
    bool done;
    struct error err;
};

/* Whether the last work has ended, or does so within `patience`. If so, `context` is the asker's again. */
bool errand_is_over(struct errand *task, int64_t patience);

/* Fails with ERROR_OUTAGE if the work takes longer than `patience` or a shutdown is requested, and at once while
 * earlier work still hangs. */
bool errand_run(struct errand *task, int64_t patience, struct error *err);
/* Only starts it. The last work must be over. */
void errand_start(struct errand *task);
