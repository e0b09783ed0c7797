/* What a CDC topic holds, as far as capture needs to know: a fold over its accepted messages. A restart point is this
 * state written out. Capture folds its own messages as it sends them, and the queue's as it restarts. Pure. */
#pragma once
#include "queue/stream.h"

/* A unit's part in one partition. */
struct share {
    int64_t changes; /* 0: the unit is not open here */
    int64_t settled; /* how many of them an operator has committed or rolled back */
    bool in_doubt;
};

struct open_unit {
    struct bytes id;
    int64_t began, latest; /* the times of its first and last messages from the log */
    int open_shares;
    struct share shares[];
};

/* The last position of one log that one partition has. */
struct mark {
    int64_t record, time;
    int32_t part;
};

struct known_key {
    struct bytes source;
    struct key_shape shape;
};

struct published_partition {
    struct stream_cursor cursor;
    GArray *marks; /* of struct mark, by log number */
    int64_t order_time;
    int raised_to; /* by the last raise that was folded in */
};

/* Joins the pieces of a restart point. Other writers' messages may lie between them. */
struct pieces {
    struct buffer text;
    int64_t epoch;
    int32_t next; /* 0 unless one is half read */
};

typedef struct published {
    int partition_count;
    struct published_partition *partitions;
    GHashTable *units;           /* id to struct open_unit */
    int64_t order_time;          /* the latest of any partition; after a crash, the others may be behind it */
    json_t *gaps;                /* what each accepted loss was, newest last */
    json_t *reader;              /* the capture loop's own part of the last restart point, or NULL */
    struct pieces reader_pieces; /* of capture's next one */
    GHashTable *keys;            /* a data set's name to its struct known_key, as the logs last showed it */
    json_t *differences;         /* for each diff's origin: the ends of its last committed units' ids, oldest first */
    json_t *raise; /* while the partition count is being raised: the plan, which is capture/raise.c's. Or NULL */
} published;

struct published *published_new(int partition_count);
void published_free(struct published *state); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(published, published_free)

/* To a multiple of its count. Each new partition has what the one that it splits from has of the logs. */
void published_widen(struct published *state, int partition_count);

/* Takes in an accepted message. The cursor is the caller's to move. */
void published_fold(struct published *state, int partition, const struct message *message);

/* Judges and takes in a record that another process wrote, and moves the cursor. */
enum stream_verdict published_admit(struct published *state, int partition, int64_t offset, struct bytes encoded,
                                    struct message *message, struct error *err);
/* The restart point that this message completes, if any. The caller owns it. */
json_t *pieces_join(struct pieces *pieces, const struct message *message);

enum novelty { POSITION_NEW, POSITION_PUBLISHED, POSITION_CONTRADICTED /* another record was published from there */ };
enum novelty published_compare(const struct published *state, int partition, const struct position *position);
bool published_any_change(const struct published *state);

/* The units with changes that nobody has settled, oldest first. The array borrows them. */
GPtrArray *published_unsettled(const struct published *state);
/* The unit's shares added up, with `changes` counting only those not settled. */
struct share open_unit_rest(const struct published *state, const struct open_unit *unit);

json_t *published_to_json(const struct published *state);
struct published *published_from_json(const json_t *saved, struct error *err);
