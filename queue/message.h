/* The envelope of every message on a queue. docs/envelope.avsc is its Avro schema; docs/queue.md gives the protocol.
 * A message borrows all its bytes. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"
#include "base/json.h"

#define ENVELOPE_VERSION 1
#define STREAM_ID_LENGTH 16

/* Ends the hint of a change topic that cannot be read on. */
#define START_OVER "begin a new stream and load the tables: see docs/runbooks/start-over.md."

/* Where in the source a message came from. Within one log, (record, part) rises with each change and marker, and is
 * the same on every reading, whatever is mapped. */
struct position {
    int32_t log;       /* a small number that stays with one log stream, subsystem or feed for good */
    int64_t record;    /* counts the log's records from 1, repeats left out */
    int32_t part;      /* tells apart the messages of one record */
    int64_t time;      /* the record's own time */
    struct bytes file; /* for people: the file's base name, and the record's byte offset in it */
    int64_t offset;
};

enum operation {
    OPERATION_INSERT,
    OPERATION_UPDATE,
    OPERATION_DELETE,  /* in IMS, the segment's descendants go with it */
    OPERATION_CASCADE, /* a delete that the log gives along with an ancestor's, before or after it */
    OPERATION_UPSERT,  /* the record is now this, whether or not it was there */
};

enum organization { ORGANIZATION_KSDS, ORGANIZATION_ESDS, ORGANIZATION_RRDS, ORGANIZATION_IMS };

/* How a data set's records are keyed. */
struct key_shape {
    enum organization organization;
    int32_t start, length; /* `start` is as a change's `key_start` */
};

struct change {
    int64_t ordinal;     /* counts the unit's changes in this partition, from 1 */
    struct bytes source; /* the data set's name, or DBD/SEGMENT */
    enum organization organization;
    enum operation operation;
    struct bytes key;    /* the VSAM key, the big-endian RBA or RRN, or the IMS concatenated key */
    int32_t key_start;   /* KSDS: where the key lies in the record. Otherwise -1 */
    int32_t root_length; /* the first bytes of `key` that choose the partition */
    bool variable;       /* VSAM: the data set's records vary in length */
    struct bytes before; /* absent when the log does not give it */
    struct bytes after;  /* absent for a delete */
};

enum outcome {
    OUTCOME_COMMIT,
    OUTCOME_ROLLBACK,
    OUTCOME_SAVEPOINT, /* the unit goes on, less its changes so far whose position.record is above `savepoint` */
    OUTCOME_IN_DOUBT,  /* the log will never tell */
};

struct marker {
    enum outcome outcome;
    int64_t changes;    /* how many changes the unit has had in this partition, undone ones included */
    int64_t order_time; /* never decreases along a partition */
    int64_t savepoint;
};

enum message_kind {
    MESSAGE_CHANGE,
    MESSAGE_MARKER,
    MESSAGE_CLAIM,     /* a capture is starting; the claim's offset is its epoch. `note.text` says who */
    MESSAGE_EPOCH,     /* from here on, this origin's older epochs are void */
    MESSAGE_HEARTBEAT, /* capture is alive */
    MESSAGE_RESTART,   /* `note` is one piece of a restart point */
    MESSAGE_GAP,       /* `note.text` says what was lost; in a message, a JSON object: see docs/queue.md */
    MESSAGE_RAISE,     /* from here on, keys are placed among more partitions: see queue/raise.h */
    MESSAGE_EXCEPTION, /* a change that was diverted; in a CDC topic, one that is being recycled */
    MESSAGE_SPILLED,   /* only in a spill topic; `epoch` is its generation and `sequence` its number */
};

struct exception {
    struct bytes mapping, field, cause; /* `field` is empty if no one field is at fault */
    struct bytes change, commit;        /* the two messages, as the CDC topic had them */
    int64_t commit_offset;
};

struct spilled {
    struct bytes change, marker; /* the two messages, as the CDC topic had them */
    int64_t marker_offset;
    int32_t fate; /* what became of the change: see docs/envelope.avsc */
    bool unsure;
};

/* The body of every other kind. */
struct note {
    int64_t order_time;
    int32_t piece, pieces;
    struct bytes text;
};

#define ORIGIN_CAPTURE "capture"
#define ORIGIN_OPERATOR "operator"
/* And then the name of a data set or DBD. */
#define ORIGIN_DIFF "diff:"
#define ORIGIN_LOAD "load-" /* and the job's id; such a change is only ever published inside an exception */
/* The sequence number of a message that stands outside its origin's sequence. */
#define NO_SEQUENCE 0

struct message {
    enum message_kind kind;
    uint8_t stream[STREAM_ID_LENGTH];
    struct bytes origin;
    int64_t epoch;
    int64_t sequence; /* from 1 with no gaps, per origin and partition, across epochs */
    /* Changes and markers only: */
    struct bytes unit; /* the unit of work's id */
    struct position position;
    union {
        struct change change;
        struct marker marker;
        struct note note;
        struct exception exception;
        struct spilled spilled;
    };
};

static inline bool message_is_operators(const struct message *message)
{
    return bytes_equal(message->origin, bytes_of_text(ORIGIN_OPERATOR));
}

static inline bool message_is_captured(const struct message *message)
{
    return bytes_equal(message->origin, bytes_of_text(ORIGIN_CAPTURE));
}

static inline bool change_removes(const struct change *change)
{
    return change->operation == OPERATION_DELETE || change->operation == OPERATION_CASCADE;
}

/* All the changes to one VSAM record or IMS hierarchy go to one partition. */
int change_partition(const struct change *change, int partitions);

void message_encode(const struct message *message, struct buffer *out);
/* Fails with ERROR_DAMAGED on anything but a whole envelope of a known version. */
bool message_decode(struct bytes encoded, struct message *message, struct error *err);

/* As `file "a.log" at byte 12 (2026-03-02T01:00:00.000000Z)`. The caller frees it. */
char *position_describe(const struct position *position);
const char *operation_name(enum operation operation);
const char *outcome_name(enum outcome outcome);

/* For people and scripts. Keys are in hex; so are the images, if `with_images`. The caller owns the result. */
json_t *message_to_json(const struct message *message, bool with_images);
