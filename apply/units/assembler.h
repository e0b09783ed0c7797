/* Turns a partition's changes and markers into the changes of whole units, in commit order. Pure: it holds open units
 * in memory, hands them out in chunks to be saved with each checkpoint, and asks for a chunk back if it let go of it.
 * So an open unit pins neither the checkpoint nor the topic's retention, and may be of any size. */
#pragma once
#include "queue/message.h"

enum fate {
    FATE_COMMITTED,
    FATE_ROLLED_BACK,
    FATE_SUPERSEDED, /* committed by an operator, after a later change to its key */
    FATE_TANGLED,    /* committed by an operator, after later changes that leave the right rows unknown */
    FATE_MISJUDGED,  /* applied on an operator's word, and then rolled back by the log */
};

struct ended_change {
    struct message message;
    struct bytes encoded;
    int64_t offset;
    enum fate fate;
    bool unsure;  /* a unit in doubt may have left its row in another state than it expects; or, if it rolled back, it
                     was in doubt itself and a later change has overtaken it */
    bool revived; /* it ended once before, rolled back on an operator's word */
};

struct assembler_hooks {
    void *context;
    /* Takes each change of a unit that has ended, in source order. */
    bool (*take)(void *context, const struct ended_change *change, struct error *err);
    /* Appends a chunk that was saved. */
    bool (*fetch)(void *context, struct bytes unit, int64_t chunk, struct buffer *data, struct error *err);
    /* Saves a chunk, or drops it if `data` is absent. */
    void (*store)(void *context, struct bytes unit, int64_t chunk, struct bytes data);
};

typedef struct assembler assembler;
assembler *assembler_new(struct assembler_hooks hooks);
void assembler_free(assembler *units); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(assembler, assembler_free)

/* Takes up a saved unit, from its chunk 0. */
bool assembler_restore(assembler *units, struct bytes id, struct bytes header, struct error *err);

/* Whether the message's unit began before the assembler did, so that it cannot be taken. */
bool assembler_missed_start(const assembler *units, const struct message *message);
/* Takes a change or a marker. After a failure, only free the assembler. */
bool assembler_add(assembler *units, const struct message *message, struct bytes encoded, int64_t offset,
                   struct error *err);

/* Stores what has changed since the last save, and then lets go of saved chunks if it holds more than `keep` bytes. */
void assembler_save(assembler *units, size_t keep);

/* Drops every chunk that it has stored. Then only free it. */
void assembler_drop_saved(assembler *units);

size_t assembler_size(const assembler *units); /* bytes of messages held */
size_t assembler_count(const assembler *units);
/* The time at which the oldest unit that awaits its outcome began, or 0. */
int64_t assembler_oldest_change(const assembler *units);
