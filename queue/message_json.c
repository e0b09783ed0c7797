/* A message as people and scripts read it. */
#include "queue/message.h"

#include "base/clock.h"

static void describe_change(json_t *object, const struct change *change, bool with_images)
{
    json_object_set_new(object, "ordinal", json_integer(change->ordinal));
    json_object_set_new(object, "source", json_of_text(change->source));
    json_object_set_new(object, "operation", json_string(operation_name(change->operation)));
    json_object_set_new(object, "key", json_of_hex(change->key));
    if (with_images) {
        json_object_set_new(object, "before", json_of_hex(change->before));
        json_object_set_new(object, "after", json_of_hex(change->after));
    }
}

static void describe_nested(json_t *object, struct bytes encoded, bool with_images)
{
    struct message nested;
    struct error err;
    if (message_decode(encoded, &nested, &err) && nested.kind == MESSAGE_CHANGE) {
        json_object_set_new(object, "unit", json_of_text(nested.unit));
        describe_change(object, &nested.change, with_images);
    }
}

static void describe_exception(json_t *object, const struct exception *exception, bool with_images)
{
    json_object_set_new(object, "mapping", json_of_text(exception->mapping));
    json_object_set_new(object, "field", json_of_text(exception->field));
    json_object_set_new(object, "cause", json_of_text(exception->cause));
    describe_nested(object, exception->change, with_images);
}

json_t *message_to_json(const struct message *message, bool with_images)
{
    static const char *const kinds[] = {"change",  NULL,  "claim", "epoch",     "heartbeat",
                                        "restart", "gap", "raise", "exception", "spilled"};
    const char *kind = message->kind == MESSAGE_MARKER ? outcome_name(message->marker.outcome) : kinds[message->kind];
    json_t *object = json_pack("{ss so so sI sI}", "kind", kind, "stream",
                               json_of_hex((struct bytes){message->stream, STREAM_ID_LENGTH}), "origin",
                               json_of_text(message->origin), "epoch", (json_int_t)message->epoch, "sequence",
                               (json_int_t)message->sequence);
    if (message->kind == MESSAGE_CHANGE || message->kind == MESSAGE_MARKER) {
        json_object_set_new(object, "unit", json_of_text(message->unit));
        json_object_set_new(object, "time", json_string(time_format(message->position.time).text));
        json_object_set_new(object, "file", json_of_text(message->position.file));
        json_object_set_new(object, "byte", json_integer(message->position.offset));
    }
    if (message->kind == MESSAGE_CHANGE)
        describe_change(object, &message->change, with_images);
    else if (message->kind == MESSAGE_MARKER)
        json_object_set_new(object, "changes", json_integer(message->marker.changes));
    else if (message->kind == MESSAGE_EXCEPTION)
        describe_exception(object, &message->exception, with_images);
    else if (message->kind == MESSAGE_SPILLED)
        describe_nested(object, message->spilled.change, with_images);
    else if (message->kind == MESSAGE_CLAIM || message->kind == MESSAGE_GAP || message->kind == MESSAGE_RAISE)
        json_object_set_new(object, "text", json_of_text(message->note.text));
    return object;
}
