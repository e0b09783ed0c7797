/* What the statistics keep of a message: no keys and no images. Sorted by their keys, events come unit by unit, each
 * with its tallies first, and then for each partition its markers and then its changes. Those of units that may go on
 * are carried from run to run in the statistics file, so their encoding is part of its format. Pure. */
#pragma once
#include "base/avro_binary.h"
#include "queue/message.h"

enum event_kind { EVENT_TALLY, EVENT_MARKER, EVENT_CHANGE };

enum { NO_DELAY = -1 };

struct event_key {
    uint8_t unit[16];     /* a hash of its id */
    uint8_t partition[2]; /* big-endian; 0 for a tally */
    uint8_t kind;
};

struct change_event {
    int64_t ordinal, record, bytes;
    int64_t delay; /* in milliseconds, or NO_DELAY */
    enum operation operation;
    bool counted;          /* by an earlier run, on an operator's word */
    struct bytes mappings; /* the indexes of those that take it, as Avro longs */
};

struct marker_event {
    enum outcome outcome;
    bool by_operator;
    int64_t changes, savepoint, time;
    int64_t horizon; /* once every partition has got past this, the unit has no more to come */
};

/* What earlier runs counted of one unit for one mapping. */
struct tally_event {
    int64_t mapping, committed;
    bool commit_counted, rollback_counted;
    int64_t horizon; /* as a marker's */
    int64_t expiry;  /* when to forget it whatever the horizon */
};

struct event_key event_key(struct bytes unit, int partition, enum event_kind kind);

static inline struct bytes event_key_bytes(const struct event_key *key)
{
    return (struct bytes){(const uint8_t *)key, sizeof *key};
}

/* Each replaces what `out` holds, and returns it. */
struct bytes change_event_encode(const struct change_event *event, struct buffer *out);
struct bytes marker_event_encode(const struct marker_event *event, struct buffer *out);
struct bytes tally_event_encode(const struct tally_event *event, struct buffer *out);

struct change_event change_event_decode(struct bytes encoded);
struct marker_event marker_event_decode(struct bytes encoded);
struct tally_event tally_event_decode(struct bytes encoded);
