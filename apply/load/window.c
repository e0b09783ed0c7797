#include "apply/load/window.h"

/* By the marker's own time, since a batch job's units all share one order time. */
enum window_verdict window_judge(struct window window, const struct ended_change *change, const struct message *marker)
{
    if (window.as_of == 0)
        return WINDOW_AFTER;
    if (marker->position.time < window.as_of)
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
