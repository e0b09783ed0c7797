/* The daily statistics job over a pipeline's topics. docs/stats.md is the manual. */
#pragma once
#include "jobs/settings.h"
#include "queue/queue.h"
#include "schema/mapping.h"

struct stats_request {
    const char *pipeline;
    const struct queue_settings *queue;
    const char *cdc_topic, *exception_topic;
    struct mapping *const *mappings;
    size_t mapping_count;
    const struct job_settings *jobs;
    const struct stats_settings *stats;
};

/* Counts what is new in the topics into the statistics file, and writes the report. */
bool stats_run(const struct stats_request *request, struct error *err);
