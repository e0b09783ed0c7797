#include "capture/ims/root_order.h"

#include "capture/log/saved.h"

/* A unit notes each change as three big-endian words, which are saved as they are. */
#define NOTE_LENGTH 24
#define NOTE_ROOT 0
#define NOTE_TIME 8
#define NOTE_RECORD 16

struct root_order {
    GHashTable *times; /* both the root and its time are the pointers themselves */
    int64_t latest;
};

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(uint64_t));

static void remember(root_order *order, uint64_t root, int64_t time)
{
    g_hash_table_insert(order->times, GSIZE_TO_POINTER(root), GSIZE_TO_POINTER(time));
    order->latest = MAX(order->latest, time);
}

static void check(const root_order *order, struct unit *unit, uint64_t root, int64_t time, int64_t record)
{
    if (time < order->latest && (unit->overtaken_record == 0 || record < unit->overtaken_record) &&
        time < (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(order->times, GSIZE_TO_POINTER(root)))) {
        unit->overtaken_record = record;
        unit->overtaken_time = time;
    }
}

void root_order_note_change(const root_order *order, struct unit *unit, uint64_t root, const struct position *at)
{
    check(order, unit, root, at->time, at->record);
    uint8_t *note = buffer_extend(&unit->roots, NOTE_LENGTH);
    write_be64(note + NOTE_ROOT, root);
    write_be64(note + NOTE_TIME, (uint64_t)at->time);
    write_be64(note + NOTE_RECORD, (uint64_t)at->record);
}

void root_order_undo(struct unit *unit, int64_t savepoint)
{
    struct buffer *roots = &unit->roots;
    while (roots->length >= NOTE_LENGTH &&
           (int64_t)read_be64(roots->data + roots->length - NOTE_LENGTH + NOTE_RECORD) > savepoint)
        roots->length -= NOTE_LENGTH;
    if (unit->overtaken_record > savepoint)
        unit->overtaken_record = unit->overtaken_time = 0;
}

void root_order_commit_batch(root_order *order, const struct unit *unit)
{
    const struct buffer *roots = &unit->roots;
    for (size_t at = 0; at + NOTE_LENGTH <= roots->length; at += NOTE_LENGTH) {
        uint64_t root = read_be64(roots->data + at + NOTE_ROOT);
        size_t next = at + NOTE_LENGTH;
        if (next + NOTE_LENGTH > roots->length || read_be64(roots->data + next + NOTE_ROOT) != root)
            remember(order, root, (int64_t)read_be64(roots->data + at + NOTE_TIME));
    }
}

void root_order_check_open(const root_order *order, const struct units *units)
{
    g_autoptr(GPtrArray) open = units_in_order(units);
    for (size_t i = 0; i < open->len; i++) {
        struct unit *unit = g_ptr_array_index(open, i);
        for (size_t at = 0; at + NOTE_LENGTH <= unit->roots.length; at += NOTE_LENGTH) {
            const uint8_t *note = unit->roots.data + at;
            check(order, unit, read_be64(note + NOTE_ROOT), (int64_t)read_be64(note + NOTE_TIME),
                  (int64_t)read_be64(note + NOTE_RECORD));
        }
    }
}

void root_order_pass(root_order *order, int64_t time)
{
    if (order->latest != 0 && time >= order->latest) {
        g_hash_table_remove_all(order->times);
        order->latest = 0;
    }
}

size_t root_order_size(const root_order *order)
{
    return g_hash_table_size(order->times);
}

size_t root_order_count_open(const struct units *units)
{
    size_t count = 0;
    GHashTableIter each;
    gpointer unit = NULL;
    for (g_hash_table_iter_init(&each, units->open); g_hash_table_iter_next(&each, &unit, NULL);)
        count += ((const struct unit *)unit)->roots.length / NOTE_LENGTH;
    return count;
}

json_t *root_order_save(const root_order *order)
{
    g_auto(buffer) pairs = {0};
    GHashTableIter each;
    gpointer root = NULL, time = NULL;
    for (g_hash_table_iter_init(&each, order->times); g_hash_table_iter_next(&each, &root, &time);) {
        uint8_t *pair = buffer_extend(&pairs, NOTE_RECORD);
        write_be64(pair + NOTE_ROOT, GPOINTER_TO_SIZE(root));
        write_be64(pair + NOTE_TIME, GPOINTER_TO_SIZE(time));
    }
    return json_pack("{so*}", "times", saved_bytes(pairs.data, pairs.length));
}

root_order *root_order_new(const json_t *saved)
{
    root_order *order = g_new0(root_order, 1);
    order->times = g_hash_table_new(NULL, NULL);
    g_auto(buffer) pairs = {0};
    saved_bytes_append(saved, "times", &pairs);
    for (size_t at = 0; at + NOTE_RECORD <= pairs.length; at += NOTE_RECORD)
        remember(order, read_be64(pairs.data + at + NOTE_ROOT), (int64_t)read_be64(pairs.data + at + NOTE_TIME));
    return order;
}

void root_order_free(root_order *order)
{
    if (order != NULL)
        g_hash_table_unref(order->times);
    g_free(order);
}
