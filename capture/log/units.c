#include "capture/log/units.h"

#include <xxhash.h>

#include "capture/log/saved.h"

#define MOST_SPARE 256
#define MOST_SPARE_BYTES ((size_t)64 * 1024)
#define LONGEST_NAME 24

static guint hash_key(gconstpointer key)
{
    return (guint)XXH3_64bits(key, UNIT_KEY_LENGTH);
}

static gboolean keys_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, UNIT_KEY_LENGTH) == 0;
}

GHashTable *keyed_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_key, keys_equal, free_value, NULL);
}

static void unit_free(gpointer data)
{
    struct unit *unit = data;
    buffer_free(&unit->notes);
    buffer_free(&unit->roots);
    g_free(unit);
}

struct unit *units_touch(struct units *units, const uint8_t *key, int64_t record)
{
    struct unit *unit = units_find(units, key);
    if (unit == NULL) {
        GPtrArray *spare = units->spare;
        unit = spare->len > 0 ? g_ptr_array_steal_index_fast(spare, spare->len - 1) : g_new0(struct unit, 1);
        *unit = (struct unit){.notes = unit->notes, .roots = unit->roots};
        unit->notes.length = unit->roots.length = 0;
        memcpy(unit->key, key, UNIT_KEY_LENGTH);
        g_hash_table_add(units->open, unit);
    }
    unit->touched = record;
    return unit;
}

void units_close(struct units *units, struct unit *unit)
{
    g_hash_table_steal(units->open, unit);
    if (units->spare->len < MOST_SPARE && unit->notes.capacity + unit->roots.capacity <= MOST_SPARE_BYTES)
        g_ptr_array_add(units->spare, unit);
    else
        unit_free(unit);
}

static gint compare_units(gconstpointer left, gconstpointer right)
{
    const struct unit *a = *(struct unit *const *)left, *b = *(struct unit *const *)right;
    return (a->touched > b->touched) - (a->touched < b->touched);
}

GPtrArray *units_in_order(const struct units *units)
{
    GPtrArray *ordered = g_ptr_array_sized_new(g_hash_table_size(units->open));
    GHashTableIter each;
    gpointer unit = NULL;
    for (g_hash_table_iter_init(&each, units->open); g_hash_table_iter_next(&each, &unit, NULL);)
        g_ptr_array_add(ordered, unit);
    g_ptr_array_sort(ordered, compare_units);
    return ordered;
}

static void put(struct unit_id *id, char character)
{
    if (id->length < sizeof id->text)
        id->text[id->length++] = character;
}

static void start_part(struct unit_id *id)
{
    if (id->length > 0)
        put(id, '-');
}

void unit_id_add_name(struct unit_id *id, const char *name)
{
    start_part(id);
    for (size_t i = 0; i < LONGEST_NAME && name[i] != '\0'; i++)
        put(id, g_ascii_isalnum(name[i]) ? name[i] : '_');
}

void unit_id_add_hex(struct unit_id *id, const uint8_t *bytes, size_t length)
{
    static const char digits[] = "0123456789ABCDEF";
    start_part(id);
    for (size_t i = 0; i < length; i++) {
        put(id, digits[bytes[i] >> 4]);
        put(id, digits[bytes[i] & 0xF]);
    }
}

static void put_number(struct unit_id *id, uint64_t number)
{
    char digits[20];
    size_t count = 0;
    do {
        digits[count++] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    while (count > 0)
        put(id, digits[--count]);
}

void unit_id_add_position(struct unit_id *id, const struct position *position)
{
    start_part(id);
    put_number(id, (uint64_t)position->log);
    put(id, '.');
    put_number(id, (uint64_t)position->record);
}

static json_t *save_id(const struct unit_id *id)
{
    return id->length > 0 ? json_stringn(id->text, id->length) : NULL;
}

static json_t *save_number(int64_t number)
{
    return number != 0 ? json_integer(number) : NULL;
}

json_t *units_save(const struct units *units)
{
    g_autoptr(GPtrArray) ordered = units_in_order(units);
    json_t *saved = json_array();
    for (size_t i = 0; i < ordered->len; i++) {
        const struct unit *unit = g_ptr_array_index(ordered, i);
        json_array_append_new(
            saved,
            json_pack("{so so* sI so* so* so* so* so* so* so*}", "key", saved_bytes(unit->key, sizeof unit->key), "id",
                      save_id(&unit->id), "touched", (json_int_t)unit->touched, "notes",
                      saved_bytes(unit->notes.data, unit->notes.length), "mapped", unit->mapped ? json_true() : NULL,
                      "backing_out", unit->backing_out ? json_true() : NULL, "marked", save_id(&unit->marked), "roots",
                      saved_bytes(unit->roots.data, unit->roots.length), "overtaken_record",
                      save_number(unit->overtaken_record), "overtaken_time", save_number(unit->overtaken_time)));
    }
    return saved;
}

static void restore_id(struct unit_id *id, const char *text)
{
    for (; *text != '\0'; text++)
        put(id, *text);
}

void units_init(struct units *units, const json_t *saved)
{
    *units = (struct units){keyed_table_new(unit_free), g_ptr_array_new_with_free_func(unit_free)};
    for (size_t i = 0; i < json_array_size(saved); i++) {
        const json_t *item = json_array_get(saved, i);
        uint8_t key[UNIT_KEY_LENGTH] = {0};
        saved_bytes_copy(item, "key", key, sizeof key);
        struct unit *unit = units_touch(units, key, json_member_integer(item, "touched"));
        restore_id(&unit->id, json_member_text(item, "id"));
        restore_id(&unit->marked, json_member_text(item, "marked"));
        saved_bytes_append(item, "notes", &unit->notes);
        saved_bytes_append(item, "roots", &unit->roots);
        unit->mapped = saved_flag_at(item, "mapped");
        unit->backing_out = saved_flag_at(item, "backing_out");
        unit->overtaken_record = json_member_integer(item, "overtaken_record");
        unit->overtaken_time = json_member_integer(item, "overtaken_time");
    }
}

void units_clear(struct units *units)
{
    g_hash_table_unref(units->open);
    g_ptr_array_unref(units->spare);
}
