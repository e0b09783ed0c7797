#include "apply/load/window.h"

/* The marker's own time, since a batch job's units all share one order time. An operator's marker comes long after the
 * source has settled the unit. */
int64_t window_end_of(const struct ended_change *change, const struct message *marker)
{
    return message_is_operators(marker) ? change->message.position.time : marker->position.time;
}

enum window_verdict window_judge(struct window window, const struct ended_change *change, const struct message *marker)
{
    if (window.as_of == 0)
        return WINDOW_AFTER;
    if (window_end_of(change, marker) < window.as_of)
        return WINDOW_BEFORE;
    if (change->message.position.time > window.until)
        return WINDOW_AFTER;
    return change->fate == FATE_ROLLED_BACK ? WINDOW_RESTORE : WINDOW_UPSERT;
}

bool window_invert(const struct message *change, struct message *undo)
{
    bool inserted = change->change.operation == OPERATION_INSERT;
    *undo = *change;
    undo->change.operation = inserted ? OPERATION_DELETE : OPERATION_UPSERT;
    undo->change.before = change->change.after;
    undo->change.after = change->change.before;
    return inserted || change->change.before.data != NULL;
}
