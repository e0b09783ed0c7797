/* The thread that writes batches to the target, so that the next batch is fetched and decoded meanwhile.
 * It takes one parcel at a time, and none after one has failed. */
#pragma once
#include "apply/state.h"

struct parcel {
    batch *rows;
    bool name_conflicts;
    json_t *checkpoint; /* commits the transaction; NULL leaves it open for more */
    int64_t next_offset;
};

typedef struct writer writer;
/* A batch's tables are the mappings with these names, and then ironwake's own. Borrows all it is given. */
writer *writer_start(struct target *handle, const struct state_owner *owner, const char *const *names,
                     size_t mapping_count);
/* Waits for the parcel in hand. Accepts NULL. */
void writer_stop(writer *out);

/* Only when idle. Takes the parcel's checkpoint, and borrows its rows until it is idle again. */
void writer_submit(writer *out, struct parcel parcel);
bool writer_is_idle(writer *out);
/* Waits until it is idle, and so the target is free for the caller. False if a parcel has failed. */
bool writer_wait(writer *out, struct error *err);

/* The offset that the last committed checkpoint resumes from, or -1. */
int64_t writer_committed_offset(writer *out);
