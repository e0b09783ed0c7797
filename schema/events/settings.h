/* The `events` section of a pipeline file. */
#pragma once
#include "schema/registry.h"

enum event_format {
    EVENTS_AVRO,       /* in the Confluent wire format */
    EVENTS_JSON,       /* Kafka Connect's, with a schema in each message */
    EVENTS_PLAIN_JSON, /* the payload alone, with values as `decode` prints them */
};

struct event_settings {
    enum event_format format;
    registry *registry; /* EVENTS_AVRO only. It lasts as long as the pipeline, and so do the ids that it has cached */
};
