/* Reading the changes of open units back from one partition of a CDC topic. */
#pragma once
#include "capture/published.h"
#include "queue/queue.h"

/* Where those of `units`, an array of struct open_unit, lie. Fails with ERROR_CONFIG if the topic has lost any.
 * The caller owns the result. */
json_t *open_changes_find(queue *handle, const char *topic, const struct published *state, int partition,
                          const GPtrArray *units, struct error *err);

/* Gives the changes that were found, and their units' savepoint markers, in order. */
typedef bool (*change_visitor)(void *context, struct message *message, struct error *err);
bool open_changes_read(queue *handle, const char *topic, int partition, const json_t *found, change_visitor visit,
                       void *context, struct error *err);
