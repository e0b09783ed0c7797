#include "world/memory_queue.h"

#include <inttypes.h>

#include "queue/backend.h"
#include "world/faults.h"
#include "world/scheduler.h"
#include "world/seams.h"

#define MOST_PARTITIONS 8

struct partition {
    GArray *records; /* of struct queue_record, by offset */
    int64_t first, unread;
    struct bytes lost; /* may be absent */
};

struct topic {
    char *name;
    int partition_count;
    struct partition partitions[MOST_PARTITIONS];
};

struct memory_writer {
    struct queue_writer base;
    struct topic *topic;
    GQueue in_flight[MOST_PARTITIONS];
};

struct memory_reader {
    struct queue_reader base;
    struct partition *partition;
};

static GHashTable *topics;
static landing_watcher watcher;

static void free_topic(gpointer data)
{
    struct topic *topic = data;
    for (int i = 0; i < topic->partition_count; i++)
        g_array_unref(topic->partitions[i].records);
    g_free(topic->name);
    g_free(topic);
}

void memory_queue_begin(landing_watcher watch)
{
    topics = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_topic);
    watcher = watch;
}

void memory_queue_end(void)
{
    g_hash_table_unref(topics);
}

static struct partition *find_partition(const char *name, int number)
{
    struct topic *topic = g_hash_table_lookup(topics, name);
    return topic != NULL && number < topic->partition_count ? &topic->partitions[number] : NULL;
}

static struct queue_record *record_at(const struct partition *partition, int64_t offset)
{
    return &g_array_index(partition->records, struct queue_record, offset);
}

static struct offsets held_by(const struct partition *partition)
{
    bool keeps_all = this_process() != NULL && this_process()->reads_as_capture;
    return (struct offsets){keeps_all ? 0 : partition->first, partition->records->len};
}

int64_t memory_queue_end_offset(const char *topic, int partition)
{
    const struct partition *found = find_partition(topic, partition);
    return found != NULL ? held_by(found).end : 0;
}

bool memory_queue_holds(const char *topic, int partition, struct bytes value)
{
    for (int64_t offset = memory_queue_end_offset(topic, partition); offset-- > 0;) {
        if (bytes_equal(record_at(find_partition(topic, partition), offset)->value, value))
            return true;
    }
    return false;
}

int64_t memory_queue_unread(const char *topic, int partition)
{
    const struct partition *found = find_partition(topic, partition);
    return found != NULL ? found->unread : 0;
}

void memory_queue_set_lost(const char *topic, int partition, int64_t offset, bool lost)
{
    struct partition *found = find_partition(topic, partition);
    found->lost = lost ? record_at(found, offset)->value : (struct bytes){0};
}

void memory_queue_expire(const char *topic, int partition, int64_t offset)
{
    struct partition *found = find_partition(topic, partition);
    found->first = MAX(found->first, offset);
}

static int64_t land(struct topic *topic, int number, struct queue_record record)
{
    struct partition *partition = &topic->partitions[number];
    record.offset = held_by(partition).end;
    record.time = now();
    g_array_append_val(partition->records, record);
    fingerprint_add(record.value.data, record.value.length);
    watcher(topic->name, number, record.offset, record.value);
    wake_all(partition);
    return record.offset;
}

/* As a producer's retry would, or a copy of the topic that is run again. */
static void repeat_some(struct topic *topic, int number)
{
    struct offsets held = held_by(&topic->partitions[number]);
    int64_t back = dice_between(1, 12), count = dice_between(1, back);
    int64_t first = MAX(held.first, held.end - back);
    for (int64_t offset = first; offset < MIN(first + count, held.end); offset++)
        land(topic, number, *record_at(&topic->partitions[number], offset));
}

static void deliver(struct memory_writer *writer, int number, int64_t count)
{
    while (count-- > 0) {
        const struct queue_record *record = g_queue_pop_head(&writer->in_flight[number]);
        int64_t offset = land(writer->topic, number, *record);
        writer_note_stored(&writer->base, number, (struct offsets){offset, offset + 1});
        if (fault_strikes(REPEAT))
            repeat_some(writer->topic, number);
    }
}

static bool answer(struct error *err)
{
    return survive_call(err) && (!fault_strikes(QUEUE_OUTAGE) || error_set(err, ERROR_OUTAGE, "the queue is away"));
}

static bool report_missing(const char *topic, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "there is no topic \"%s\"", topic);
}

static bool count_partitions(struct queue *handle, const char *name, int *count, struct error *err)
{
    (void)handle;
    if (!answer(err))
        return false;
    const struct topic *topic = g_hash_table_lookup(topics, name);
    *count = topic != NULL ? topic->partition_count : 0;
    return true;
}

static bool create_topic(struct queue *handle, const char *name, int partitions, enum retention retention,
                         struct error *err)
{
    (void)handle;
    (void)retention;
    if (!survive_call(err))
        return false;
    if (g_hash_table_contains(topics, name))
        return true;
    struct topic *topic = g_new0(struct topic, 1);
    topic->name = g_strdup(name);
    while (topic->partition_count < partitions)
        topic->partitions[topic->partition_count++].records = g_array_new(FALSE, FALSE, sizeof(struct queue_record));
    return g_hash_table_insert(topics, topic->name, topic);
}

static bool offsets(struct queue *handle, const char *topic, int number, struct offsets *held, struct error *err)
{
    (void)handle;
    if (!answer(err))
        return false;
    const struct partition *partition = find_partition(topic, number);
    if (partition == NULL)
        return report_missing(topic, err);
    *held = held_by(partition);
    return true;
}

static bool trim(struct queue *handle, const char *topic, int number, int64_t offset, struct error *err)
{
    (void)handle;
    if (!answer(err))
        return false;
    struct partition *partition = find_partition(topic, number);
    if (partition == NULL)
        return report_missing(topic, err);
    trace("trims %s[%d] before %" PRId64, topic, number, offset);
    partition->first = CLAMP(offset, partition->first, held_by(partition).end);
    return true;
}

static bool writer_start(struct queue_writer *base, struct error *err)
{
    struct memory_writer *writer = (struct memory_writer *)base;
    writer->topic = g_hash_table_lookup(topics, base->topic);
    return writer->topic != NULL || report_missing(base->topic, err);
}

static void writer_stop(struct queue_writer *base)
{
    struct memory_writer *writer = (struct memory_writer *)base;
    for (int i = 0; i < base->partitions; i++) {
        if (writer->in_flight[i].length == 0)
            continue;
        note(UNFLUSHED_TAIL);
        pause_for(dice_between(0, 400 * MILLISECOND));
        deliver(writer, i, dice_between(0, writer->in_flight[i].length));
        g_queue_clear(&writer->in_flight[i]);
    }
}

static struct bytes keep(struct bytes range)
{
    if (range.data != NULL)
        range.data = memcpy(run_allocate(range.length), range.data, range.length);
    return range;
}

static bool write_record(struct queue_writer *base, int number, const struct queue_record *record, struct error *err)
{
    struct memory_writer *writer = (struct memory_writer *)base;
    struct queue_record *copy = run_allocate(sizeof *copy);
    *copy = (struct queue_record){.key = keep(record->key), .value = keep(record->value)};
    if (!is_alive(err))
        return false;
    g_queue_push_tail(&writer->in_flight[number], copy);
    if (dice_chance(80))
        return true;
    deliver(writer, number, dice_between(0, writer->in_flight[number].length));
    return survive_call(err);
}

static bool flush(struct queue_writer *base, bool wait, struct error *err)
{
    struct memory_writer *writer = (struct memory_writer *)base;
    int first = (int)dice_between(0, base->partitions - 1);
    for (int i = 0; i < base->partitions; i++) {
        int number = (first + i) % base->partitions;
        if (writer->in_flight[number].length > 0 && !survive_call(err))
            return false;
        deliver(writer, number, writer->in_flight[number].length);
    }
    if (!wait)
        return is_alive(err);
    return survive_call(err) && (!fault_strikes(QUEUE_ACKNOWLEDGEMENT_LOST) ||
                                 error_set(err, ERROR_FAILED, "the queue did not acknowledge"));
}

static bool reader_start(struct queue_reader *base, struct error *err)
{
    ((struct memory_reader *)base)->partition = find_partition(base->topic, base->partition);
    return is_alive(err);
}

static void reader_stop(struct queue_reader *base)
{
    (void)base;
}

/* A reader fetches all that there is, and goes to the server again when it has used that up. */
static bool fetch(struct memory_reader *reader, int64_t timeout, struct error *err)
{
    struct offsets *backlog = &reader->base.backlog;
    if (backlog->first >= held_by(reader->partition).end)
        await(reader->partition, now() + MAX(timeout, 1));
    if (backlog->first >= held_by(reader->partition).end)
        return is_alive(err);
    if (!survive_call(err))
        return false;
    backlog->end = held_by(reader->partition).end;
    return true;
}

static enum queue_step read_record(struct queue_reader *base, int64_t timeout, struct queue_record *record,
                                   struct error *err)
{
    struct memory_reader *reader = (struct memory_reader *)base;
    struct partition *partition = reader->partition;
    if (!is_alive(err) || (base->backlog.first >= base->backlog.end && !fetch(reader, timeout, err)))
        return QUEUE_FAILED;
    if (dice_chance(10))
        pause_for(dice_between(1, MILLISECOND));
    if (base->backlog.first < held_by(partition).first) {
        reader_report_loss(base, held_by(partition), err);
        return QUEUE_FAILED;
    }
    for (; base->backlog.first < base->backlog.end; base->backlog.first++) {
        *record = *record_at(partition, base->backlog.first);
        if (!this_process()->reads_as_capture)
            partition->unread = MAX(partition->unread, record->offset + 1);
        if (!bytes_equal(record->value, partition->lost))
            return QUEUE_RECORD;
    }
    return QUEUE_NOTHING;
}

static void close_queue(struct queue *handle)
{
    g_free(handle);
}

REPLACE(struct queue *, local_queue_open, const struct queue_settings *settings, struct queue_use use,
        struct error *err)
{
    static const struct queue_ops ops = {.writer_size = sizeof(struct memory_writer),
                                         .reader_size = sizeof(struct memory_reader),
                                         .close = close_queue,
                                         .count_partitions = count_partitions,
                                         .create_topic = create_topic,
                                         .offsets = offsets,
                                         .trim = trim,
                                         .writer_start = writer_start,
                                         .writer_stop = writer_stop,
                                         .write = write_record,
                                         .flush = flush,
                                         .reader_start = reader_start,
                                         .reader_stop = reader_stop,
                                         .read = read_record};
    (void)settings;
    (void)use;
    return is_alive(err) ? g_memdup2(&(struct queue){.ops = &ops}, sizeof(struct queue)) : NULL;
}
