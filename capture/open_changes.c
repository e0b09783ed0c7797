/* What is found is {"first", "end", "units": {ID: the offset of its first change}}. */
#include "capture/open_changes.h"

#define FIRST_WINDOW 4096

struct reading {
    struct stream_cursor cursor;
    json_t *units;
    json_t *counts;       /* in a search: for each unit, how many changes in a row have been read */
    change_visitor visit; /* otherwise */
    void *context;
};

/* A unit that an earlier raise moved has begun twice, and the later beginning counts. */
static void note_change(const struct reading *reading, const struct message *message, int64_t offset)
{
    const char *id = (const char *)message->unit.data;
    json_t *count = json_object_getn(reading->counts, id, message->unit.length);
    if (message->change.ordinal == 1)
        json_integer_set(json_object_getn(reading->units, id, message->unit.length), offset);
    if (message->change.ordinal == 1 || message->change.ordinal == json_integer_value(count) + 1)
        json_integer_set(count, message->change.ordinal);
}

static bool read_record(void *context, const struct queue_record *record, struct error *err)
{
    struct reading *reading = context;
    struct message message;
    enum stream_verdict verdict = stream_admit(&reading->cursor, record->offset, record->value, &message, err);
    if (verdict != STREAM_ACCEPT)
        return verdict != STREAM_FAILED;
    bool is_change = message.kind == MESSAGE_CHANGE;
    if (!is_change && (message.kind != MESSAGE_MARKER || message.marker.outcome != OUTCOME_SAVEPOINT))
        return true;
    const json_t *began = json_object_getn(reading->units, (const char *)message.unit.data, message.unit.length);
    if (began == NULL)
        return true;
    if (reading->visit != NULL)
        return record->offset < json_integer_value(began) || reading->visit(reading->context, &message, err);
    if (is_change)
        note_change(reading, &message, record->offset);
    return true;
}

static bool read_range(queue *handle, const char *topic, int partition, struct offsets range, struct reading reading,
                       struct error *err)
{
    reading.cursor.joins_midway = range.first > 0;
    bool read = queue_scan(handle, topic, partition, range, read_record, &reading, err);
    stream_cursor_clear(&reading.cursor);
    return read;
}

static json_t *zero_for_each(const GPtrArray *units, int partition)
{
    json_t *numbers = json_object();
    for (guint i = 0; i < units->len; i++) {
        const struct open_unit *unit = units->pdata[i];
        if (unit->shares[partition].changes > 0)
            json_object_setn_new(numbers, (const char *)unit->id.data, unit->id.length, json_integer(0));
    }
    return numbers;
}

static const struct open_unit *first_incomplete(const GPtrArray *units, int partition, const json_t *counts)
{
    for (guint i = 0; i < units->len; i++) {
        const struct open_unit *unit = units->pdata[i];
        if (json_integer_value(json_object_getn(counts, (const char *)unit->id.data, unit->id.length)) !=
            unit->shares[partition].changes)
            return unit;
    }
    return NULL;
}

json_t *open_changes_find(queue *handle, const char *topic, const struct published *state, int partition,
                          const GPtrArray *units, struct error *err)
{
    struct offsets held;
    if (!queue_offsets(handle, topic, partition, &held, err))
        return NULL;
    int64_t end = MAX(state->partitions[partition].cursor.next_offset, held.first);
    for (int64_t window = 0;; window = MAX(4 * window, FIRST_WINDOW)) {
        struct offsets range = {MAX(held.first, end - window), end};
        g_autoptr(json_t) starts = zero_for_each(units, partition);
        g_autoptr(json_t) counts = zero_for_each(units, partition);
        bool read =
            read_range(handle, topic, partition, range, (struct reading){.units = starts, .counts = counts}, err);
        /* A range that starts among a replaced capture's messages looks damaged. */
        if (!read && (err->kind != ERROR_DAMAGED || range.first == held.first))
            return NULL;
        const struct open_unit *lacking = first_incomplete(units, partition, counts);
        if (read && lacking == NULL)
            return json_pack("{sI sI sO}", "first", (json_int_t)range.first, "end", (json_int_t)end, "units", starts);
        if (range.first == held.first) {
            error_set(err, ERROR_CONFIG, "unit %.*s has been open for so long that topic \"%s\" has lost its changes",
                      BYTES_FORMAT(lacking->id), topic);
            error_set_hint(err, "Let it end, or close it with \"ironwake uow commit\" or \"ironwake uow rollback\".");
            return NULL;
        }
    }
}

bool open_changes_read(queue *handle, const char *topic, int partition, const json_t *found, change_visitor visit,
                       void *context, struct error *err)
{
    struct offsets range = {json_member_integer(found, "first"), json_member_integer(found, "end")};
    struct reading reading = {.units = json_object_get(found, "units"), .visit = visit, .context = context};
    return read_range(handle, topic, partition, range, reading, err);
}
