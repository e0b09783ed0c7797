/* What the files that make up a session share: session.c decides when to commit, and delivery.c what a change does. */
#pragma once
#include "apply/routes.h"
#include "apply/session.h"
#include "apply/writer.h"

struct session {
    const struct apply_settings *settings;
    const struct state_owner *owner;
    const struct search *search;
    struct target *target;
    writer *writer;
    assembler *units;
    struct checkpoint point;
    int64_t resumed_at; /* the offset that the session began from */

    const char **names;
    struct lane *lanes;
    bool *table_open;
    GHashTable *routes;
    const struct route *last_route;

    batch *filling, *writing;
    struct stretch filled, written; /* the changes in each */
    struct stretch suspects;        /* set by a failure to write */
    struct place place;             /* of the message or change in hand */
    int64_t submitted_offset, submitted_at;
    bool part_written; /* the open transaction has rows of the unit in hand, or of one that has just ended */
    struct buffer cells;
};

/* Hands the batch to the writer without a checkpoint: more of its unit follows in the same transaction. */
bool session_write_part(session *work, struct error *err);
/* Waits for the writer, which frees the target for this thread. */
bool session_await(session *work, struct error *err);
/* Whether the batch has reached this many quarters of its limit. */
bool session_batch_reaches(const session *work, int quarters);
bool session_open_table(session *work, size_t mapping, struct error *err);
void session_needs_load(session *work, size_t mapping, const char *reason);

/* The assembler's `take` hook. */
bool deliver_change(void *context, const struct ended_change *change, struct error *err);
