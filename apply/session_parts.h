/* What the files that make up a session share: session.c decides when to commit, delivery.c what a change does, and
 * exceptions/ what becomes of one that cannot be applied. */
#pragma once
#include "apply/assembler.h"
#include "apply/exceptions/ledger.h"
#include "apply/load/replay.h"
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
    bool part_written;            /* the open transaction has rows of the unit in hand, or of one that has just ended */
    struct bytes message;         /* in hand */
    const struct message *marker; /* the same, decoded, while its unit is delivered */
    struct buffer cells;

    const struct state_owner *unit_owner; /* under whose name open units are saved */
    bool *wanted;                         /* in a load: whether each mapping is part of it. Otherwise NULL */
    GHashTable *restored;                 /* hashes of the keys that the unit in hand has put back */

    ledger *ledger;
    struct buffer exceptions; /* not yet handed to the writer */
    int64_t still_open;       /* recycled changes that were refused again */
    GHashTable *awaited;      /* a foreign commit, to the exception messages that wait for it; may be NULL */
    int64_t commits_read;     /* the uow topic has none of those before this offset */
    bool checks_at_once;      /* deferred constraints too */
};

/* Hands the batch to the writer without a checkpoint: more of its unit follows in the same transaction. */
bool session_write_part(session *work, struct error *err);
/* Waits for the writer, which frees the target for this thread. */
bool session_await(session *work, struct error *err);
/* Whether the batch has reached this many quarters of its limit. */
bool session_batch_reaches(const session *work, int quarters);
bool session_open_table(session *work, size_t mapping, struct error *err);
bool session_needs_load(session *work, size_t mapping, const char *reason, struct error *err);
bool take_gap(session *work, const struct note *note, struct error *err);
/* The open gap ends at this time. */
bool close_gap(session *work, int64_t time, struct error *err);

/* For a load, which commits all its sessions at once: delivers a range again, to the wanted mappings alone; and
 * stores the checkpoint. */
bool session_replay(session *work, const struct replay_range *range, struct error *err);
bool session_leave(session *work, struct error *err);

/* Counts the change in hand as part of the batch. */
void session_note_change(session *work);
/* Writes what the batch has, so that it can take the rows of one change, which session_try_batch then writes. */
bool session_clear_the_way(session *work, struct error *err);
enum refusal session_try_batch(session *work, struct error *err);

/* The first few, and then ever fewer. */
static inline bool worth_reporting(int64_t count)
{
    while (count % 10 == 0)
        count /= 10;
    return count < 10;
}

/* The assembler's `take` hook. */
bool deliver_change(void *context, const struct ended_change *change, struct error *err);
/* Applies a committed change to one mapping, or does what its policy says. */
bool deliver_committed(session *work, size_t mapping, const struct ended_change *ended, bool unsure, bool singly,
                       struct error *err);
/* Adds a change's rows to the batch, or if `singly`, writes them now. */
enum refusal deliver_rows(session *work, size_t mapping, const struct lane_input *input, bool singly,
                          enum count *counts_as, struct error *err);

/* `err` says why the change was refused. On failure it also says which limit was reached. */
bool divert_change(session *work, size_t mapping, const struct ended_change *ended, enum refusal refusal,
                   struct error *err);
/* It borrows from `err`. */
struct fault fault_of(enum refusal refusal, const struct error *err);
bool take_recycled(session *work, struct bytes encoded, struct error *err);
bool restore_ledger(session *work, struct error *err);
