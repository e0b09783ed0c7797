/* The log that has arrived and is not yet published. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Why it cannot be read now. Heartbeats carry these numbers. */
enum hold { HOLD_NONE, HOLD_BATCH_JOB, HOLD_MERGE, HOLD_FILE, HOLD_FAULT };

struct backlog {
    bool has_files;
    int64_t bytes;
    int64_t since; /* the earliest that the oldest of it can have arrived; 0 if nothing is pending */
    enum hold hold;
};

struct lane;
/* `held`: the merge keeps its next record back. */
void backlog_add_lane(struct backlog *ahead, const struct lane *lane, bool held);
/* Something is pending that has this time by the source's clock, and lies in the file at `path`. */
void backlog_add_pending(struct backlog *ahead, int64_t time, const char *path);
