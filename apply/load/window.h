/* What a change means to a table that was loaded from a copy. A copy taken while updates ran may hold any change made
 * before its end, whether that later commits or rolls back, and holds every one that committed before its start. Pure.
 */
#pragma once
#include "apply/units/assembler.h"

/* When the copy was begun and finished. Both are 0 if there was none. */
struct window {
    int64_t as_of, until;
};

enum window_verdict {
    WINDOW_AFTER,   /* the copy has nothing to do with it */
    WINDOW_BEFORE,  /* the copy has its outcome */
    WINDOW_UPSERT,  /* it committed, and the copy may or may not have it */
    WINDOW_RESTORE, /* it rolled back, and the copy may have it all the same */
};

/* `marker` is the one that ended the change's unit. */
enum window_verdict window_judge(struct window window, const struct ended_change *change, const struct message *marker);

/* Makes `undo` the change that puts back what `change` replaced. False if the log does not give that. */
bool window_invert(const struct message *change, struct message *undo);

/* Whether the marker is of a DL/I batch job that began before `time`, and was written at or after it. */
static inline bool window_splits_job(int64_t time, const struct message *marker)
{
    return marker->marker.order_time < time && time <= marker->position.time;
}
