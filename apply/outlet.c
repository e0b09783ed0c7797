#include "apply/outlet.h"

#include "apply/spill/control.h"
#include "base/avro_binary.h"

struct outlet {
    const struct apply_settings *settings;
    int partition;
    queue *queue;
    queue_writer **writers; /* by destination, from TO_EXCEPTIONS; NULL until needed */
};

void outlet_queue(struct buffer *waiting, int64_t destination, const struct message *message, struct buffer *encoded)
{
    encoded->length = 0;
    message_encode(message, encoded);
    avro_put_long(waiting, destination);
    avro_put_bytes(waiting, buffer_bytes(encoded));
}

outlet *outlet_new(const struct apply_settings *settings, int partition)
{
    outlet *out = g_new(outlet, 1);
    *out = (outlet){settings, partition, NULL, g_new0(queue_writer *, settings->mapping_count + 1)};
    return out;
}

void outlet_free(outlet *out)
{
    for (size_t i = 0; i <= out->settings->mapping_count; i++)
        queue_writer_close(out->writers[i]);
    queue_close(out->queue);
    g_free(out->writers);
    g_free(out);
}

static queue_writer *writer_for(outlet *out, int64_t destination, struct error *err)
{
    const struct apply_settings *settings = out->settings;
    queue_writer **writer = &out->writers[destination - TO_EXCEPTIONS];
    if (*writer != NULL)
        return *writer;
    if (out->queue == NULL)
        out->queue =
            queue_open(settings->queue, (struct queue_use){.writes = true, .patience = settings->patience}, err);
    g_autofree char *topic = destination == TO_EXCEPTIONS ? g_strdup(settings->exception_topic)
                                                          : spill_topic_name(settings, (size_t)destination);
    if (out->queue != NULL && queue_ensure_at_least(out->queue, topic, settings->partitions, RETAIN_FOREVER, err))
        *writer = queue_writer_open(out->queue, topic, settings->partitions, err);
    return *writer;
}

static void put_header(struct buffer *headers, const char *name, struct bytes value)
{
    avro_put_bytes(headers, bytes_of_text(name));
    avro_put_optional(headers, value);
}

/* They repeat the envelope, for tools that cannot read it. */
static bool put_exception_headers(struct buffer *headers, struct bytes encoded, struct error *err)
{
    struct message message;
    if (!message_decode(encoded, &message, err))
        return false;
    put_header(headers, "mapping", message.exception.mapping);
    put_header(headers, "field", message.exception.field);
    put_header(headers, "cause", message.exception.cause);
    return true;
}

bool outlet_publish(outlet *out, struct bytes waiting, struct error *err)
{
    g_auto(buffer) headers = {0};
    for (struct avro_cursor in = avro_cursor_over(waiting); in.at < in.end; headers.length = 0) {
        int64_t destination = avro_take_long(&in);
        struct bytes encoded = avro_take_bytes(&in);
        queue_writer *writer = writer_for(out, destination, err);
        if (writer == NULL || (destination == TO_EXCEPTIONS && !put_exception_headers(&headers, encoded, err)) ||
            !queue_write(writer, out->partition,
                         &(struct queue_record){.value = encoded, .headers = buffer_bytes(&headers)}, err))
            return false;
    }
    for (size_t i = 0; waiting.length > 0 && i <= out->settings->mapping_count; i++) {
        if (out->writers[i] != NULL && !queue_flush(out->writers[i], err))
            return false;
    }
    return true;
}
