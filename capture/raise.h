/* Raises the partition count of a CDC topic. */
#pragma once
#include "queue/queue.h"
#include "queue/raise.h"

/* Takes over from capture, and leaves the topic ready for one with `partitions`. It does nothing to a topic that is
 * missing or has been raised, and goes on with a raise that was cut short. `*moved` counts the open units it moved. */
bool capture_raise(queue *handle, const char *topic, int partitions, int64_t *moved, struct error *err);
