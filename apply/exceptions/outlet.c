#include "apply/exceptions/outlet.h"

#include "base/avro_binary.h"
#include "queue/message.h"

struct outlet {
    const struct apply_settings *settings;
    int partition;
    queue *queue;
    queue_writer *writer;
};

outlet *outlet_new(const struct apply_settings *settings, int partition)
{
    outlet *out = g_new0(outlet, 1);
    out->settings = settings;
    out->partition = partition;
    return out;
}

void outlet_free(outlet *out)
{
    queue_writer_close(out->writer);
    queue_close(out->queue);
    g_free(out);
}

static bool connect_outlet(outlet *out, struct error *err)
{
    const struct apply_settings *settings = out->settings;
    out->queue = queue_open(settings->queue, (struct queue_use){.writes = true, .patience = settings->patience}, err);
    if (out->queue == NULL ||
        !queue_ensure_topic(out->queue, settings->exception_topic, settings->partitions, RETAIN_FOREVER, err))
        return false;
    out->writer = queue_writer_open(out->queue, settings->exception_topic, settings->partitions, err);
    return out->writer != NULL;
}

static void put_header(struct buffer *headers, const char *name, struct bytes value)
{
    avro_put_bytes(headers, bytes_of_text(name));
    avro_put_optional(headers, value);
}

bool outlet_publish(outlet *out, struct bytes messages, struct error *err)
{
    if (messages.length == 0)
        return true;
    if (out->writer == NULL && !connect_outlet(out, err))
        return false;
    g_auto(buffer) headers = {0};
    for (struct avro_cursor in = avro_cursor_over(messages); in.at < in.end; headers.length = 0) {
        struct queue_record record = {.value = avro_take_bytes(&in)};
        struct message message;
        if (!message_decode(record.value, &message, err))
            return false;
        /* The headers repeat the envelope, for tools that cannot read it. */
        put_header(&headers, "mapping", message.exception.mapping);
        put_header(&headers, "field", message.exception.field);
        put_header(&headers, "cause", message.exception.cause);
        record.headers = buffer_bytes(&headers);
        if (!queue_write(out->writer, out->partition, &record, err))
            return false;
    }
    return queue_flush(out->writer, err);
}
