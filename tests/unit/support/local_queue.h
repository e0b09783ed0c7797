/* A new local queue for each test: TestSuite(NAME, .init = open_queue, .fini = close_queue). */
#pragma once
#include "support/scratch.h"

#include "queue/queue.h"

static struct error err;
static queue *handle;

static inline void open_queue(void)
{
    handle = queue_open(&(struct queue_settings){QUEUE_LOCAL, (char *)scratch_path("queue.db"), NULL},
                        (struct queue_use){.writes = true}, &err);
    assert_ok(handle != NULL, err);
}

static inline void close_queue(void)
{
    queue_close(handle);
    scratch_remove();
}
