/* Works out a pipeline's lag from what was seen of it. Pure. docs/monitoring.md describes the report. */
#pragma once
#include "capture/pulse.h"
#include "queue/queue.h"

struct partition_facts {
    int64_t next_offset; /* apply's; -1 if that is not known */
    struct offsets held;
    /* Of the messages that apply has yet to commit: */
    int64_t oldest_at;  /* when the first was published */
    int64_t mean_bytes; /* before compression */
    bool only_notes;    /* all are heartbeats, restart points and the like */
};

/* Where the queue or the target did not answer, what it last said stands. */
struct facts {
    const char *pipeline;
    int64_t at; /* when the topic's ends were read, or else when the queue failed to answer */
    bool queue_answers, target_answers;
    struct pulse pulse;
    struct retention_limits retention;
    struct partition_facts *partitions;
    int partition_count;
    json_t *books; /* from inspector_read; NULL if the target has never answered */
};

/* The caller owns the result. */
json_t *lag_report(const struct facts *seen);

/* A member of the report, by a path such as "capture.seconds". NULL if there is none. */
json_t *report_at(const json_t *report, const char *path);
/* 0 for one that is missing or null. */
double report_number(const json_t *report, const char *path);
/* Empty for one that is missing or null. */
const char *report_text(const json_t *report, const char *path);
