/* One end of a copy: a topic, and how to reach it. No error from here shows a line of settings, which may be secret. */
#pragma once
#include "queue/queue.h"

/* Starts as {.role = ...}. */
typedef struct copy_end {
    const char *role; /* "from" or "to", as in the names of its options */
    const char *url;
    struct queue_settings settings;
    char *topic;
} copy_end;

/* `file` holds librdkafka's settings as NAME=VALUE lines, and `overrides` more of them. Either may be NULL. */
bool copy_end_parse(struct copy_end *end, const char *url, const char *file, char *const *overrides, struct error *err);
void copy_end_clear(struct copy_end *end);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(copy_end, copy_end_clear)

/* Connects, and counts the topic's partitions: 0 if it is missing. */
queue *copy_end_open(const struct copy_end *end, bool writes, int *partitions, struct error *err);
