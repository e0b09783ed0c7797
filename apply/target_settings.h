/* Where a pipeline's rows go. */
#pragma once
#include "schema/events/settings.h"

enum target_kind { TARGET_SQLITE, TARGET_POSTGRESQL, TARGET_RECORDS, TARGET_KAFKA };

struct target_settings {
    enum target_kind kind;
    char *address; /* the file's path, the brokers, or a libpq URL, which may hold a password and is never shown */
    /* TARGET_KAFKA only: */
    struct event_settings events;
    char **kafka; /* for librdkafka: name, value, ..., NULL */
    const char *pipeline;
    int partitions;
    struct mapping *const *mappings;
    size_t mapping_count;
};
