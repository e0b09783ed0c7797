/* All that the mainframe does in one run, drawn before the run begins: few keys, so that they meet often. Units
 * interleave, and each holds the roots that it has changed until it ends. */
#pragma once
#include "queue/message.h"
#include "site.h"

#define MOST_EVENTS 400
#define MOST_RECORDS 32
#define MOST_LEVELS 3
#define KEY_BYTES 2
#define IMAGE_BYTES 9

enum flaw { FLAW_NONE, FLAW_INVALID, FLAW_REJECTED };

/* A key, whether or not it has a record now. */
struct record {
    int source, partition;
    int depth, path[MOST_LEVELS];
    uint8_t key[MOST_LEVELS * KEY_BYTES];
    struct record *root, *parent;
    struct event *last; /* its last change */
    struct work_unit *holder;
};

struct work_unit {
    char id[16];
    bool commits, in_doubt; /* `commits` is the truth, which the log of a unit in doubt does not tell */
    struct event *end;
};

enum event_kind { EVENT_CHANGE, EVENT_MARKER, EVENT_TICK };

struct event {
    enum event_kind kind;
    int serial; /* its place in the log from 1, which a record's image also holds */
    int64_t time, arrives_at;
    struct work_unit *unit;
    bool is_logged; /* NOCASCADE leaves deletes out, and an unmapped parent all else */
    bool starts_call;

    enum outcome outcome;
    int savepoint;

    struct record *record;
    enum operation operation;
    struct event *previous;     /* the record's change before this one */
    const struct event *before; /* the change whose image it replaces; or NULL */
    bool has_before_image;
    int64_t undone_at; /* or NEVER */
    enum kind record_kind;
    int amount, tier;
    enum flaw flaw;
    uint8_t images[2][IMAGE_BYTES]; /* in each layout */
};

struct workload {
    struct record records[MOST_RECORDS]; /* in key order, each parent before its dependents */
    struct work_unit units[MOST_EVENTS];
    struct event events[MOST_EVENTS];
    int record_count, unit_count, event_count;
    bool has_flaws, has_doubts, lacks_before_images;
};
extern struct workload workload;

#define for_records(each)                                                                                              \
    for (struct record *each = workload.records; each < workload.records + workload.record_count; each++)
#define for_events(each)                                                                                               \
    for (struct event *each = workload.events; each < workload.events + workload.event_count; each++)

void workload_draw(void);
int64_t workload_end_time(void);

static inline bool event_writes(const struct event *change)
{
    return change->operation == OPERATION_INSERT || change->operation == OPERATION_UPDATE;
}

/* The change whose image a reader that ignores locks would find at that time; NULL for no record. */
const struct event *record_at(const struct record *record, int64_t time);

/* As a log's reader gives it. */
struct message event_message(const struct event *event);
/* As an unload's reader gives the record that this change wrote, from a copy of that time. */
struct change event_unloaded(const struct event *change, int64_t time);
