/* An open unit of work, and its saved form. Private to the assembler. */
#pragma once
#include "queue/message.h"

/* Changes whose position.record is above `after` and at most `through`. */
struct undone {
    int64_t after, through;
};

#define NOT_IN_DOUBT INT64_C(-1)

struct unit {
    struct bytes id;
    int64_t changes;
    int64_t began_at; /* the time of its first change */
    /* An operator has closed the changes up to these ordinals. */
    int64_t committed_through, dropped_through;
    int64_t doubt_offset;  /* where it fell into doubt */
    GArray *undone;        /* of struct undone, rising; may be NULL */
    GHashTable *overtaken; /* marks of the keys that later units have changed since; may be NULL */
    GArray *claims;        /* marks of the keys that it has, while in doubt; may be NULL */

    /* Its change messages, each an Avro long with its offset and then Avro bytes. The oldest are in saved chunks,
     * numbered from 1. The first `chunks_evicted` chunks are only there, and `held` has all that follows them. */
    struct buffer held;
    size_t held_saved;
    int64_t chunks, chunks_evicted;
    bool saved;
    GList unsaved; /* its link among the units that have changed since the last save; `data` is NULL if it has not */
};

struct unit *unit_new(struct bytes id);
void unit_free(gpointer data);

void unit_undo(struct unit *unit, struct undone range);
bool unit_is_undone(const struct unit *unit, int64_t record);

/* All but its messages. It is saved as chunk 0. */
void unit_encode_header(const struct unit *unit, struct buffer *out);
bool unit_decode_header(struct unit *unit, struct bytes header);
