/* Topics of ordered partitions, on Kafka or in a local SQLite file. One conformance suite holds the two alike. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

enum queue_kind { QUEUE_LOCAL, QUEUE_KAFKA };

struct queue_settings {
    enum queue_kind kind;
    char *address; /* the file's path, or HOST:PORT[,HOST:PORT...] */
    char **kafka;  /* for librdkafka: name, value, name, value, ..., NULL. May be NULL */
};
