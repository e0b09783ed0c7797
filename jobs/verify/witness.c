#include "jobs/verify/witness.h"

#include <xxhash.h>

#include "apply/session/routes.h"

struct watched_row {
    uint64_t id;         /* a hash of its table and key */
    uint64_t image_hash; /* of the unload's record, or 0 if it has none */
    int64_t
        disagreed_at; /* when its last committed change was made, if that left it otherwise than the unload has it */
};

struct touch {
    struct watched_row *row;
    uint64_t image_hash;
    int64_t record;
};

struct seen_unit {
    struct bytes id;
    int64_t changes;
    bool has_our_source;
    GArray *touches; /* may be NULL */
};

struct strand {
    struct stream_cursor cursor;
    int64_t applied; /* the offset at which the tables stood */
    GHashTable *units;
};

struct witness {
    job *current;
    struct verify *run;
    queue *queue;
    GHashTable *routes;
    struct mapping **mappings;
    GArray *rows; /* of struct watched_row, sorted by id once reading has begun */
    struct strand *strands;
    struct strand *now;
    int64_t end;
    bool saw_all;
};

static void free_unit(gpointer data)
{
    struct seen_unit *unit = data;
    if (unit->touches != NULL)
        g_array_unref(unit->touches);
    g_free(unit);
}

witness *witness_new(job *current, struct verify *run, const json_t *progress, struct error *err)
{
    const struct apply_settings *settings = run->settings;
    queue *handle = queue_open(settings->queue, (struct queue_use){.patience = settings->patience}, err);
    if (handle == NULL)
        return NULL;
    witness *reader = g_new(witness, 1);
    *reader = (witness){.current = current,
                        .run = run,
                        .queue = handle,
                        .mappings = g_new(struct mapping *, run->table_count),
                        .rows = g_array_new(FALSE, FALSE, sizeof(struct watched_row)),
                        .strands = g_new0(struct strand, settings->partitions),
                        .saw_all = true};
    for (size_t i = 0; i < run->table_count; i++)
        reader->mappings[i] = settings->mappings[run->request->subject->mappings[i]];
    reader->routes = apply_routes_new(reader->mappings, run->table_count);
    for (int i = 0; i < settings->partitions; i++) {
        reader->strands[i].applied = json_member_integer(json_array_get(progress, (size_t)i), "offset");
        reader->strands[i].units = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, NULL, free_unit);
    }
    return reader;
}

void witness_free(witness *reader)
{
    if (reader == NULL)
        return;
    for (int i = 0; i < reader->run->settings->partitions; i++) {
        stream_cursor_clear(&reader->strands[i].cursor);
        g_hash_table_unref(reader->strands[i].units);
    }
    queue_close(reader->queue);
    g_hash_table_unref(reader->routes);
    g_array_unref(reader->rows);
    g_free(reader->mappings);
    g_free(reader->strands);
    g_free(reader);
}

void witness_watch(witness *reader, const struct finding_head *finding)
{
    struct watched_row row = {.id = finding->key_hash + finding->table, .image_hash = finding->image_hash};
    g_array_append_val(reader->rows, row);
}

bool witness_saw_all(const witness *reader)
{
    return reader->saw_all;
}

static int compare_rows(gconstpointer a, gconstpointer b)
{
    uint64_t left = ((const struct watched_row *)a)->id, right = ((const struct watched_row *)b)->id;
    return (left > right) - (left < right);
}

/* The row that `image` gives, if any, is left as `after` has it. */
static void note_touch(witness *reader, struct seen_unit *unit, size_t table, const struct message *message,
                       struct bytes image, struct bytes after)
{
    struct bytes key = verify_key_of(&reader->run->tables[table], message, image);
    struct watched_row wanted = {.id = XXH3_64bits(key.data, key.length) + table};
    struct touch touch = {bsearch(&wanted, reader->rows->data, reader->rows->len, sizeof wanted, compare_rows),
                          after.data != NULL ? XXH3_64bits(after.data, after.length) : 0, message->position.record};
    if (touch.row == NULL)
        return;
    if (unit->touches == NULL)
        unit->touches = g_array_new(FALSE, FALSE, sizeof touch);
    g_array_append_val(unit->touches, touch);
}

static void take_change(witness *reader, struct seen_unit *unit, const struct message *message)
{
    const struct change *change = &message->change;
    if (unit == NULL) {
        unit = g_malloc0(sizeof *unit + message->unit.length);
        unit->id = (struct bytes){memcpy(unit + 1, message->unit.data, message->unit.length), message->unit.length};
        g_hash_table_replace(reader->now->units, &unit->id, unit);
    }
    unit->changes++;
    const struct route *route = g_hash_table_lookup(reader->routes, &change->source);
    unit->has_our_source |= route != NULL;
    for (guint i = 0; route != NULL && i < route->own->len; i++) {
        size_t table = g_array_index(route->own, struct stop, i).mapping;
        if (change->operation != OPERATION_INSERT)
            note_touch(reader, unit, table, message, change->before, (struct bytes){0});
        if (change->after.data != NULL)
            note_touch(reader, unit, table, message, change->after, change->after);
    }
}

static bool refuse_waiting(const witness *reader, struct error *err)
{
    error_set(err, ERROR_CONFIG, "changes to %s were waiting in the queue when the target was read, or have come since",
              reader->run->request->subject->name);
    return error_set_hint(err, "Let apply catch up, and verify against an unload that was taken after them.");
}

static bool take_marker(witness *reader, struct seen_unit *unit, const struct message *message, int64_t offset,
                        struct error *err)
{
    const struct marker *marker = &message->marker;
    bool may_be_ours =
        unit == NULL ? !message_is_operators(message) : unit->has_our_source || unit->changes < marker->changes;
    if (marker->outcome == OUTCOME_COMMIT && may_be_ours && offset >= reader->now->applied)
        return refuse_waiting(reader, err);
    GArray *touches = unit != NULL ? unit->touches : NULL;
    for (guint i = 0; touches != NULL && i < touches->len; i++) {
        const struct touch *touch = &g_array_index(touches, struct touch, i);
        if (marker->outcome == OUTCOME_SAVEPOINT && touch->record > marker->savepoint)
            g_array_set_size(touches, i);
        else if (marker->outcome == OUTCOME_COMMIT)
            touch->row->disagreed_at = touch->image_hash != touch->row->image_hash ? message->position.time : 0;
    }
    if (marker->outcome == OUTCOME_COMMIT || marker->outcome == OUTCOME_ROLLBACK)
        g_hash_table_remove(reader->now->units, &message->unit);
    return true;
}

static bool take_record(void *context, const struct queue_record *record, struct error *err)
{
    witness *reader = context;
    struct message message;
    enum stream_verdict verdict = stream_admit(&reader->now->cursor, record->offset, record->value, &message, err);
    if (verdict != STREAM_ACCEPT || (message.kind != MESSAGE_CHANGE && message.kind != MESSAGE_MARKER))
        return verdict != STREAM_FAILED;
    struct seen_unit *unit = g_hash_table_lookup(reader->now->units, &message.unit);
    if (message.kind == MESSAGE_MARKER)
        return take_marker(reader, unit, &message, record->offset, err);
    take_change(reader, unit, &message);
    return job_progress(reader->current, record->offset, reader->end, err);
}

static bool check_no_row_is_open(const witness *reader, struct error *err)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, reader->now->units);
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct seen_unit *unit = value;
        if (unit->touches == NULL || unit->touches->len == 0)
            continue;
        error_set(err, ERROR_CONFIG, "unit %.*s has changed a row that differs, and is still open or in doubt",
                  BYTES_FORMAT(unit->id));
        return error_set_hint(
            err, "The unload may hold its changes. Wait for it to end, or close it with \"ironwake uow\".");
    }
    return true;
}

static bool read_partition(witness *reader, int partition, struct error *err)
{
    const char *topic = reader->run->settings->topic;
    struct strand *strand = reader->now = &reader->strands[partition];
    struct offsets held;
    if (!queue_offsets(reader->queue, topic, partition, &held, err))
        return false;
    if (held.first > strand->applied)
        return refuse_waiting(reader, err);
    reader->saw_all &= held.first == 0;
    reader->end = held.end;
    strand->cursor.joins_midway = held.first > 0;
    held.first = MAX(held.first, strand->cursor.next_offset);
    return queue_scan(reader->queue, topic, partition, held, take_record, reader, err) &&
           check_no_row_is_open(reader, err);
}

/* Without a stated time, an unload that lacks a logged change is taken to be older than it. */
static bool check_unload_is_current(const witness *reader, struct error *err)
{
    for (guint i = 0; reader->run->request->as_of == 0 && i < reader->rows->len; i++) {
        int64_t time = g_array_index(reader->rows, struct watched_row, i).disagreed_at;
        if (time == 0)
            continue;
        error_set(err, ERROR_CONFIG, "the unload lacks a change that was committed at %s, and a repair would undo it",
                  time_format(time).text);
        return error_set_hint(err,
                              "Take a new unload. If this one is later, and the record was changed again with no log, "
                              "give --as-of with the time at which it was begun.");
    }
    return true;
}

bool witness_read(witness *reader, struct error *err)
{
    int partitions = 0;
    if (reader->now == NULL)
        g_array_sort(reader->rows, compare_rows);
    if (!queue_count_partitions(reader->queue, reader->run->settings->topic, &partitions, err))
        return false;
    for (int i = 0; i < reader->run->settings->partitions; i++) {
        reader->saw_all &= i < partitions || reader->strands[i].applied == 0;
        if (i < partitions && !read_partition(reader, i, err))
            return false;
    }
    return check_unload_is_current(reader, err);
}
