/* A queue in memory, in the place of the local one. It keeps the promises of queue/queue.h and no others: a writer's
 * records land at any time before its flush returns, or some of them after its end, and they may land again. */
#pragma once
#include "base/bytes.h"

/* Is told of each record as it lands. The value lasts until the run ends. */
typedef void (*landing_watcher)(const char *topic, int partition, int64_t offset, struct bytes value);

void memory_queue_begin(landing_watcher watch);
void memory_queue_end(void);

/* 0 for a topic that does not exist. */
int64_t memory_queue_end_offset(const char *topic, int partition);
bool memory_queue_holds(const char *topic, int partition, struct bytes value);
/* The first offset that nobody but capture has read. */
int64_t memory_queue_unread(const char *topic, int partition);
/* Removes the records before `offset`. Those who read as capture does keep them: retention takes days, and capture
 * needs only the last few seconds, but a run is no longer than that. */
void memory_queue_expire(const char *topic, int partition, int64_t offset);
/* Hides a record and its repeats from every reader, or brings them back. */
void memory_queue_set_lost(const char *topic, int partition, int64_t offset, bool lost);
