/* A folder of condense files as a topic that can only be read. It has each committed unit's changes and then its
 * marker. They are numbered afresh, in a stream of their own, so that apply takes a copy of it as a sound CDC topic
 * and never as the original. */
#include <xxhash.h>

#include "queue/backend.h"
#include "queue/condensed/index.h"
#include "queue/condensed/reader.h"

#define ORIGIN_CONDENSE "condense"

struct folder_queue {
    struct queue base;
    char *folder;
    json_t *cuts;      /* each partition's last when the folder was opened */
    int64_t *messages; /* per partition, once counted */
    uint8_t stream[STREAM_ID_LENGTH];
};

struct folder_reader {
    struct queue_reader base;
    condensed_reader *entries;
    struct condensed_entry entry; /* read, but not yet given, if `holds` */
    bool holds;
    int64_t sequence;
    int64_t unit_offset, unit_changes; /* of the unit whose marker is yet to be given */
    struct buffer marker, encoded;
};

static struct folder_queue *folder_of(const struct folder_reader *reader)
{
    return (struct folder_queue *)reader->base.queue;
}

static enum queue_step give(struct folder_reader *reader, struct message *message, struct queue_record *record)
{
    memcpy(message->stream, folder_of(reader)->stream, STREAM_ID_LENGTH);
    message->origin = bytes_of_text(ORIGIN_CONDENSE);
    message->epoch = 0;
    message->sequence = ++reader->sequence;
    reader->encoded.length = 0;
    message_encode(message, &reader->encoded);
    *record = (struct queue_record){.value = buffer_bytes(&reader->encoded), .offset = reader->sequence - 1};
    return QUEUE_RECORD;
}

static enum queue_step give_marker(struct folder_reader *reader, struct queue_record *record, struct error *err)
{
    struct message marker;
    if (!message_decode(buffer_bytes(&reader->marker), &marker, err))
        return QUEUE_FAILED;
    marker.marker.changes = reader->unit_changes;
    reader->unit_changes = 0;
    return give(reader, &marker, record);
}

static enum queue_step give_gap(struct folder_reader *reader, int64_t time, const char *what,
                                struct queue_record *record)
{
    g_autoptr(json_t) gap = json_pack("{ss}", "what", what);
    g_autofree char *text = json_to_text(gap);
    return give(reader,
                &(struct message){.kind = MESSAGE_GAP, .note = {.order_time = time, .text = bytes_of_text(text)}},
                record);
}

static enum queue_step give_change(struct folder_reader *reader, struct queue_record *record, struct error *err)
{
    const struct condensed_entry *entry = &reader->entry;
    struct message change, marker;
    if (!entry_open_change(entry, &change, &marker, err))
        return QUEUE_FAILED;
    if (entry->fate == ENTRY_ROLLED_BACK || entry->fate == ENTRY_SUPERSEDED)
        return QUEUE_NOTHING;
    if (entry->fate != ENTRY_COMMITTED)
        return give_gap(reader, marker.marker.order_time, "an operator's word on a unit left rows unknown", record);
    if (reader->unit_changes == 0) {
        reader->unit_offset = entry->offset;
        reader->marker.length = 0;
        buffer_append(&reader->marker, entry->marker.data, entry->marker.length);
    }
    change.change.ordinal = ++reader->unit_changes;
    /* These two operations do not depend on what the row is. */
    if (entry->unsure || entry->is_net)
        change.change.operation = change_removes(&change.change) ? OPERATION_CASCADE : OPERATION_UPSERT;
    if (entry->is_net)
        change.change.before = (struct bytes){0};
    return give(reader, &change, record);
}

/* QUEUE_NOTHING if the entry stands for no message. */
static enum queue_step give_entry(struct folder_reader *reader, struct queue_record *record, struct error *err)
{
    const struct condensed_entry *entry = &reader->entry;
    struct message message;
    if (entry->kind == ENTRY_CHANGE)
        return give_change(reader, record, err);
    if (entry->kind == ENTRY_GAP_END)
        return give_gap(reader, entry->time, "a log was lost", record);
    if (entry->kind == ENTRY_LOSS)
        return give_gap(reader, entry->time + 1, "changes were removed before they were condensed", record);
    if (!message_decode(entry->message, &message, err))
        return QUEUE_FAILED;
    return message.kind != MESSAGE_EXCEPTION ? give(reader, &message, record) : QUEUE_NOTHING;
}

static enum queue_step next_message(struct folder_reader *reader, struct queue_record *record, struct error *err)
{
    for (;;) {
        enum queue_step step = reader->holds ? QUEUE_RECORD : condensed_read(reader->entries, &reader->entry, err);
        reader->holds = step == QUEUE_RECORD;
        if (step != QUEUE_FAILED && reader->unit_changes > 0 &&
            (step == QUEUE_NOTHING || reader->entry.offset != reader->unit_offset))
            return give_marker(reader, record, err);
        if (step != QUEUE_RECORD)
            return step;
        reader->holds = false;
        if ((step = give_entry(reader, record, err)) != QUEUE_NOTHING)
            return step;
    }
}

static enum queue_step folder_read(struct queue_reader *base, int64_t timeout, struct queue_record *record,
                                   struct error *err)
{
    (void)timeout;
    enum queue_step step;
    do
        step = next_message((struct folder_reader *)base, record, err);
    while (step == QUEUE_RECORD && record->offset < base->backlog.first);
    return step;
}

static bool folder_reader_start(struct queue_reader *base, struct error *err)
{
    struct folder_reader *reader = (struct folder_reader *)base;
    reader->entries = condensed_open(folder_of(reader)->folder,
                                     json_array_get(folder_of(reader)->cuts, (size_t)base->partition), 0, err);
    return reader->entries != NULL;
}

static void folder_reader_stop(struct queue_reader *base)
{
    struct folder_reader *reader = (struct folder_reader *)base;
    condensed_close(reader->entries);
    buffer_free(&reader->marker);
    buffer_free(&reader->encoded);
}

/* Counting reads the files through, so damage is found before anything is copied. */
static bool folder_offsets(struct queue *base, const char *topic, int partition, struct offsets *held,
                           struct error *err)
{
    (void)topic;
    int64_t *messages = &((struct folder_queue *)base)->messages[partition];
    if (*messages == 0) {
        struct folder_reader reader = {.base = {.queue = base, .partition = partition}};
        struct queue_record record;
        enum queue_step step = folder_reader_start(&reader.base, err) && condensed_verify(reader.entries, err)
                                   ? QUEUE_RECORD
                                   : QUEUE_FAILED;
        while (step == QUEUE_RECORD)
            step = next_message(&reader, &record, err);
        folder_reader_stop(&reader.base);
        if (step == QUEUE_FAILED)
            return false;
        *messages = reader.sequence;
    }
    *held = (struct offsets){0, *messages};
    return true;
}

static bool folder_count_partitions(struct queue *base, const char *topic, int *count, struct error *err)
{
    (void)topic, (void)err;
    *count = (int)json_array_size(((struct folder_queue *)base)->cuts);
    return true;
}

static void folder_close(struct queue *base)
{
    struct folder_queue *opened = (struct folder_queue *)base;
    json_decref(opened->cuts);
    g_free(opened->messages);
    g_free(opened->folder);
    g_free(opened);
}

static const struct queue_ops folder_ops = {.reader_size = sizeof(struct folder_reader),
                                            .close = folder_close,
                                            .count_partitions = folder_count_partitions,
                                            .offsets = folder_offsets,
                                            .reader_start = folder_reader_start,
                                            .reader_stop = folder_reader_stop,
                                            .read = folder_read};

struct queue *condensed_queue_open(const struct queue_settings *settings, struct queue_use use, struct error *err)
{
    g_assert(!use.writes);
    g_autoptr(json_t) head = index_read_head(settings->address, err);
    json_t *cuts = head != NULL ? index_read_last_cuts(settings->address, head, err) : NULL;
    if (cuts == NULL)
        return NULL;
    struct folder_queue *opened = g_new(struct folder_queue, 1);
    *opened = (struct folder_queue){.base.ops = &folder_ops,
                                    .folder = g_strdup(settings->address),
                                    .cuts = cuts,
                                    .messages = g_new0(int64_t, json_array_size(cuts))};
    struct bytes id = bytes_of_text(json_member_text(head, "id"));
    XXH128_canonicalFromHash((XXH128_canonical_t *)opened->stream, XXH3_128bits(id.data, id.length));
    return &opened->base;
}
