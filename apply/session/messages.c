/* Takes each message of the CDC topic to the part of the session that it is for. */
#include "apply/session/parts.h"

#include <inttypes.h>

#include "apply/raise/raise.h"

static bool assemble(session *work, assembler *units, const struct message *message, const struct queue_record *record,
                     struct error *err)
{
    work->message = record->value;
    work->marker = message;
    return assembler_add(units, message, record->value, record->offset, err);
}

static bool take_message(session *work, const struct message *message, const struct queue_record *record,
                         struct error *err)
{
    if (message->kind == MESSAGE_GAP)
        return take_gap(work, &message->note, err);
    if (message->kind == MESSAGE_RAISE)
        return raise_refuse(raise_of_note(&message->note), err);
    if (message->kind == MESSAGE_EXCEPTION)
        return take_recycled(work, record->value, err);
    if (message->kind != MESSAGE_CHANGE && message->kind != MESSAGE_MARKER)
        return true;
    if (work->point.open_gap != NULL && message_is_captured(message) && !close_gap(work, message->position.time, err))
        return false;
    if (work->point.cursor.joins_midway && assembler_missed_start(work->units, message))
        return take_cut_unit(work, message, err);
    return assemble(work, work->units, message, record, err);
}

struct replaying {
    session *work;
    assembler *units;
};

static bool replay_message(void *context, const struct message *message, const struct queue_record *record,
                           struct error *err)
{
    const struct replaying *replaying = context;
    session *work = replaying->work;
    if (!session_begin_unit(work, record->offset, err) || !assemble(work, replaying->units, message, record, err))
        return false;
    if (!session_holds_too_much(work, replaying->units))
        return true;
    assembler_save(replaying->units, 0);
    return session_write_part(work, err);
}

bool session_replay(session *work, const struct replay_range *range, struct error *err)
{
    /* No pipeline has a slash in its name, so these units stay apart from those that the engine has open. */
    g_autofree char *name = g_strconcat(work->owner->pipeline, "/replay", NULL);
    g_autoptr(assembler) units = assembler_new(session_assembler_hooks(work));
    struct state_owner aside = {.pipeline = name, .partition = work->owner->partition};
    work->unit_owner = &aside;
    bool replayed = replay_units(range, replay_message, &(struct replaying){work, units}, err);
    assembler_drop_saved(units);
    work->unit_owner = work->owner;
    return replayed;
}

static bool take_record(session *work, const struct queue_record *record, struct error *err)
{
    struct checkpoint *point = &work->point;
    struct message message;
    enum stream_verdict verdict = stream_admit(&point->cursor, record->offset, record->value, &message, err);
    if (verdict == STREAM_FAILED)
        return false;
    if (verdict == STREAM_ACCEPT) {
        checkpoint_note_message(point, &message, record->offset);
        /* A unit that commits at the very time is still applied. */
        if (work->draining)
            spill_end_draining(point, record->offset, point->order_time - 1);
        if (!take_message(work, &message, record, err))
            return false;
    }
    if (work->draining)
        spill_end_draining(point, point->cursor.next_offset, point->order_time);
    return session_end_unit(work, err);
}

bool session_take(session *work, const struct queue_record *record, struct error *err)
{
    if (work->point.rebuilding) {
        error_set(err, ERROR_FAILED, "partition %d of the target is being rebuilt from condense files",
                  work->owner->partition);
        return error_set_hint(
            err, "Let \"ironwake apply --condensed\" finish, or run it again. To give it up, use --from TIME.");
    }
    if (!session_begin_unit(work, record->offset, err))
        return false;
    return take_record(work, record, err) ||
           (search_covers_offset(work->search, record->offset) && err->kind != ERROR_OUTAGE &&
            error_add_context(err,
                              "at offset %" PRId64 " of topic \"%s\" partition %d; every unit before it is applied",
                              record->offset, work->settings->topic, work->owner->partition));
}
