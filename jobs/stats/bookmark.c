#include "jobs/stats/bookmark.h"

struct bookmark bookmark_from_json(const json_t *saved)
{
    struct bookmark mark = {.picked_up = json_deep_copy(json_object_get(saved, "picked_up")),
                            .horizon = json_member_integer(saved, "horizon"),
                            .beat_epoch = saved != NULL ? json_member_integer(saved, "beat_epoch") : -1,
                            .beat_time = json_member_integer(saved, "beat_time")};
    stream_cursor_from_json(&mark.cursor, json_object_get(saved, "cursor"));
    return mark;
}

json_t *bookmark_to_json(const struct bookmark *mark)
{
    return json_pack("{so sO* sI sI sI}", "cursor", stream_cursor_to_json(&mark->cursor), "picked_up", mark->picked_up,
                     "horizon", (json_int_t)mark->horizon, "beat_epoch", (json_int_t)mark->beat_epoch, "beat_time",
                     (json_int_t)mark->beat_time);
}

void bookmark_clear(struct bookmark *mark)
{
    stream_cursor_clear(&mark->cursor);
    json_decref(mark->picked_up);
}

void bookmark_skip_to(struct bookmark *mark, int64_t offset)
{
    mark->cursor.next_offset = offset;
    json_decref(mark->picked_up);
    mark->picked_up = json_object();
}

/* A new epoch whose announcement was lost may follow a replaced writer's last messages, so it too may jump. */
static bool pick_up(struct bookmark *mark, const struct message *message)
{
    struct origin_state *origin = stream_origin(&mark->cursor, message->origin);
    bool is_new = json_object_get(mark->picked_up, origin->name) == NULL && message->sequence > origin->sequence;
    if (!is_new && message->epoch <= origin->epoch)
        return false;
    origin->sequence = message->sequence - 1;
    return true;
}

/* A capture that restarts may send a heartbeat before what this partition missed. Once its time moves, that is done. */
static void advance_horizon(struct bookmark *mark, const struct message *message)
{
    if (message->kind == MESSAGE_MARKER) {
        mark->horizon = MAX(mark->horizon, MIN(message->marker.order_time, message->position.time));
    } else if (message->kind == MESSAGE_HEARTBEAT && message->epoch != mark->beat_epoch) {
        mark->beat_epoch = message->epoch;
        mark->beat_time = message->note.order_time;
    } else if (message->kind == MESSAGE_HEARTBEAT && message->note.order_time > mark->beat_time) {
        mark->horizon = MAX(mark->horizon, message->note.order_time);
    }
}

enum stream_verdict bookmark_admit(struct bookmark *mark, int64_t offset, struct bytes encoded, struct message *message,
                                   struct error *err)
{
    enum stream_verdict verdict = stream_admit(&mark->cursor, offset, encoded, message, err);
    if (verdict == STREAM_FAILED && mark->picked_up != NULL && message_decode(encoded, message, err) &&
        pick_up(mark, message))
        verdict = stream_admit(&mark->cursor, offset, encoded, message, err);
    if (verdict != STREAM_ACCEPT || message->kind == MESSAGE_EXCEPTION || message->kind == MESSAGE_EPOCH)
        return verdict;
    if (mark->picked_up != NULL)
        json_object_set_new(mark->picked_up, stream_origin(&mark->cursor, message->origin)->name, json_true());
    if (message_is_captures(message))
        advance_horizon(mark, message);
    return verdict;
}
