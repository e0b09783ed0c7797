/* The records of the compacted topics. Each partition of a shelf begins with a record that is never replaced, so a
 * reader that does not find it knows that the topic was deleted, or trimmed. */
#include "apply/targets/kafka/parts.h"

#include <inttypes.h>

#define SHELF_VERSION 1
#define FIRST_RECORD "begun"

bool shelf_write(struct kafka_target *kafka, struct share *share, size_t shelf, const struct shelf_record *record,
                 struct error *err)
{
    struct buffer *out = &kafka->value;
    out->length = 0;
    avro_put_bytes(out, record->kind);
    buffer_append(out, record->key.data, record->key.length);
    size_t key_length = out->length;
    avro_put_long(out, SHELF_VERSION);
    buffer_append(out, record->value.data, record->value.length);
    if ((int64_t)out->length + RECORD_OVERHEAD > kafka->topics[shelf].largest) {
        error_set(err, ERROR_FAILED, "cannot write a record of %zu bytes to topic \"%s\": it is too large", out->length,
                  kafka->topic_names[shelf]);
        return error_set_hint(err, "Raise the topic's max.message.bytes to %zu or more.",
                              MAX(out->length + RECORD_OVERHEAD, COMPACTED_LARGEST));
    }
    struct bytes value = {out->data + key_length, out->length - key_length};
    return outbox_send(kafka, share, shelf, share->partition, (struct bytes){out->data, key_length},
                       record->value.data != NULL ? value : (struct bytes){0}, err);
}

bool shelves_begin(struct kafka_target *kafka, struct share *share, struct error *err)
{
    struct shelf_record first = {.kind = bytes_of_text(FIRST_RECORD), .value = bytes_of_text("")};
    for (size_t shelf = 0; shelf < SHELVES; shelf++) {
        if (!shelf_write(kafka, share, shelf, &first, err))
            return false;
    }
    return true;
}

struct reading {
    shelf_visitor visit; /* may be NULL */
    void *context;
    bool has_first;
};

static struct bytes rest_of(struct avro_cursor in)
{
    return (struct bytes){in.at, (size_t)(in.end - in.at)};
}

static bool read_record(void *context, const struct queue_record *stored, struct error *err)
{
    struct reading *reading = context;
    struct avro_cursor key = avro_cursor_over(stored->key), value = avro_cursor_over(stored->value);
    struct shelf_record record = {.kind = avro_take_bytes(&key)};
    int64_t version = stored->value.data != NULL ? avro_take_long(&value) : SHELF_VERSION;
    if (key.failed || value.failed || version < SHELF_VERSION) {
        error_set(err, ERROR_DAMAGED, "found a record that is not ironwake's in a state topic");
        return error_set_hint(err, "Only ironwake may write there. To publish again all that the queue holds, delete "
                                   "the pipeline's state and event topics; or give it a new name.");
    }
    if (version > SHELF_VERSION) {
        error_set(err, ERROR_FAILED,
                  "cannot read a state record of version %" PRId64 "; this ironwake reads version %d", version,
                  SHELF_VERSION);
        return error_set_hint(err, "Upgrade to the release that wrote it.");
    }
    record.key = rest_of(key);
    record.value = stored->value.data != NULL ? rest_of(value) : (struct bytes){0};
    reading->has_first |= bytes_equal(record.kind, bytes_of_text(FIRST_RECORD));
    return reading->visit == NULL || reading->visit(reading->context, &record, err);
}

bool shelf_read(struct kafka_target *kafka, size_t shelf, int partition, struct offsets range, shelf_visitor visit,
                void *context, struct error *err)
{
    return queue_scan(kafka->cluster, kafka->topic_names[shelf], partition, range, read_record,
                      &(struct reading){.visit = visit, .context = context}, err);
}

static bool report_loss(const struct kafka_target *kafka, size_t shelf, int partition, const char *sign,
                        struct error *err)
{
    error_set(err, ERROR_DAMAGED, "topic \"%s\" partition %d has lost the pipeline's state, though %s",
              kafka->topic_names[shelf], partition, sign);
    return error_set_hint(err,
                          "It was deleted or trimmed, and going on could repeat or miss events. To publish again all "
                          "that the queue holds, delete the topics %s.state, %s.state.* and %s.events.*; or give the "
                          "pipeline a new name.",
                          kafka->settings->pipeline, kafka->settings->pipeline, kafka->settings->pipeline);
}

bool shelf_read_all(struct kafka_target *kafka, size_t shelf, const struct share *share, shelf_visitor visit,
                    void *context, struct error *err)
{
    struct reading reading = {.visit = visit, .context = context};
    struct offsets held;
    return queue_offsets(kafka->cluster, kafka->topic_names[shelf], share->partition, &held, err) &&
           queue_scan(kafka->cluster, kafka->topic_names[shelf], share->partition, held, read_record, &reading, err) &&
           (reading.has_first || share->is_new ||
            report_loss(kafka, shelf, share->partition, "it has a checkpoint", err));
}

/* The first record is the first that was committed, but for the lock's. */
static bool is_begun(struct kafka_target *kafka, size_t shelf, int partition, bool *begun, struct error *err)
{
    struct reading reading = {0};
    struct offsets held = {0};
    if (partition < kafka->topics[shelf].partitions &&
        !queue_offsets(kafka->cluster, kafka->topic_names[shelf], partition, &held, err))
        return false;
    for (int64_t first = held.first, span = 64; first < held.end && !reading.has_first; first += span, span *= 8) {
        if (!queue_scan(kafka->cluster, kafka->topic_names[shelf], partition,
                        (struct offsets){first, MIN(first + span, held.end)}, read_record, &reading, err))
            return false;
    }
    *begun = reading.has_first;
    return true;
}

/* What a first load left before it failed was aborted, and does not count. */
static bool has_had_events(struct kafka_target *kafka, const char *topic, int partition, bool *any, struct error *err)
{
    struct offsets held;
    struct queue_record record;
    if (!queue_offsets(kafka->cluster, topic, partition, &held, err))
        return false;
    *any = held.first > 0;
    if (*any || held.end == 0)
        return true;
    g_autoptr(queue_reader) reader = queue_reader_open(kafka->cluster, topic, partition, 0, err);
    enum queue_step step = reader != NULL ? queue_read_until(reader, held.end, &record, err) : QUEUE_FAILED;
    *any = step == QUEUE_RECORD;
    return step != QUEUE_FAILED;
}

/* `*name` is NULL if no topic has ever had an event. */
static bool find_events(struct kafka_target *kafka, const char **name, struct error *err)
{
    bool any = false;
    for (size_t topic = SHELVES; topic < kafka->topic_count && !any; topic++) {
        *name = kafka->topic_names[topic];
        for (int i = 0; i < kafka->topics[topic].partitions && !any; i++) {
            if (!has_had_events(kafka, *name, i, &any, err))
                return false;
        }
    }
    *name = any ? *name : NULL;
    return true;
}

bool shelves_check_unused(struct kafka_target *kafka, int partition, struct error *err)
{
    bool begun = false;
    for (size_t shelf = SHELF_STATE + 1; shelf < SHELVES; shelf++) {
        if (!is_begun(kafka, shelf, partition, &begun, err))
            return false;
        g_autofree char *sign = g_strdup_printf("topic \"%s\" has some", kafka->topic_names[shelf]);
        /* Another process may have begun them all since the caller looked. It has then fenced any earlier writer. */
        if (begun)
            return is_begun(kafka, SHELF_STATE, partition, &begun, err) &&
                   (begun || report_loss(kafka, SHELF_STATE, partition, sign, err));
    }
    /* The events are looked for first, since a partition commits its first state no later than its first event. */
    const char *events;
    if (!find_events(kafka, &events, err))
        return false;
    for (int i = 0; events != NULL && !begun && i < kafka->settings->partitions; i++) {
        if (!is_begun(kafka, SHELF_STATE, i, &begun, err))
            return false;
    }
    if (events == NULL || begun)
        return true;
    g_autofree char *sign = g_strdup_printf("topic \"%s\" has events", events);
    return report_loss(kafka, SHELF_STATE, partition, sign, err);
}

bool shelves_check(struct kafka_target *kafka, int partition, struct error *err)
{
    for (size_t shelf = 0; shelf < SHELVES; shelf++) {
        bool begun;
        if (!is_begun(kafka, shelf, partition, &begun, err))
            return false;
        if (!begun)
            return shelf == SHELF_STATE ? shelves_check_unused(kafka, partition, err)
                                        : report_loss(kafka, shelf, partition, "it has a checkpoint", err);
    }
    return true;
}
