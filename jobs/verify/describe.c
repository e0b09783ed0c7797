#include "jobs/verify/describe.h"

#include <inttypes.h>

struct lines {
    struct buffer *json, *text;
};

static bool cells_equal(const struct column *column, const uint8_t *a, const uint8_t *b)
{
    if (column->is_retired)
        return true;
    if (cell_size(a) != cell_size(b))
        return false;
    /* SQLite keeps no sign on a zero. */
    return memcmp(a, b, cell_size(a)) == 0 ||
           (column->type == COLUMN_FLOAT && cell_size(a) == CELL_HEADER + sizeof(double) &&
            cell_value(a, column).real == cell_value(b, column).real);
}

bool rests_equal(const struct table *table, struct bytes a, struct bytes b)
{
    if (bytes_equal(a, b))
        return true;
    for (size_t i = table->key_count; i < table->column_count;
         a.data += cell_size(a.data), b.data += cell_size(b.data), i++) {
        if (!cells_equal(&table->columns[i], a.data, b.data))
            return false;
    }
    return true;
}

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static void put_both(struct lines out, const char *json, const char *text)
{
    put(out.json, json);
    put(out.text, text);
}

static void put_string(struct buffer *out, struct bytes raw)
{
    g_autofree char *valid = g_utf8_make_valid(raw.length > 0 ? (const char *)raw.data : "", (gssize)raw.length);
    json_put_string(bytes_of_text(valid), out);
}

/* A table may hold anything, so what is meant to be JSON is shown as a string too. */
static void put_cell(struct lines out, const struct column *column, const uint8_t *cell)
{
    size_t start = out.json->length;
    struct bytes odd = cell_odd_text(cell, column);
    struct value value = odd.data == NULL ? cell_value(cell, column) : (struct value){.bytes = odd};
    if (odd.data != NULL || (!value.is_null && (column->type == COLUMN_TEXT || column->type == COLUMN_JSON)))
        put_string(out.json, value.bytes);
    else
        value_format_json(column, &value, out.json);
    buffer_append(out.text, out.json->data + start, out.json->length - start);
}

static void put_name(struct lines out, const struct column *column)
{
    json_put_string(bytes_of_text(column->name), out.json);
    put_both(out, ":", column->name);
}

static void put_key(struct lines out, const struct table *table, const uint8_t *cell)
{
    put_both(out, ",\"key\":{", " ");
    for (size_t i = 0; i < table->key_count; cell += cell_size(cell), i++) {
        put_both(out, i > 0 ? "," : "", i > 0 ? ", " : "");
        put_name(out, &table->columns[i]);
        put(out.text, " = ");
        put_cell(out, &table->columns[i], cell);
    }
    put(out.json, "}");
}

static void put_columns(struct lines out, const struct table *table, const uint8_t *expected, const uint8_t *found)
{
    const char *separator = ",\"columns\":{";
    for (size_t i = table->key_count; i < table->column_count;
         expected += cell_size(expected), found += cell_size(found), i++) {
        const struct column *column = &table->columns[i];
        if (cells_equal(column, expected, found))
            continue;
        put_both(out, separator, "; ");
        put_name(out, column);
        put_both(out, "{\"target\":", " is ");
        put_cell(out, column, found);
        put_both(out, ",\"unload\":", " where the unload has ");
        put_cell(out, column, expected);
        put(out.json, "}");
        separator = ",";
    }
    put(out.json, "}");
}

static void put_record(struct lines out, const struct sighting *seen)
{
    const struct expected_row *expected = seen->expected;
    g_autofree char *number = g_strdup_printf("%" PRId64, expected->head.record);
    put_both(out, ",\"record\":", " (record ");
    put_both(out, number, number);
    put(out.text, ")");
    if (!expected->head.is_invalid)
        return;
    g_autofree char *hex = bytes_to_hex(expected->source_key, SIZE_MAX);
    put(out.json, ",\"source_key\":");
    put_string(out.json, bytes_of_text(hex));
    put_both(out, ",\"cause\":", "; ");
    put_string(out.json, expected->rest);
    buffer_append(out.text, expected->rest.data, expected->rest.length);
    if (seen->found.data != NULL)
        put_both(out, ",\"has_row\":true", "; the table has a row with its key");
}

static void put_exception(struct lines out, const struct known_exception *exception)
{
    put_both(out, ",\"exception\":{\"id\":", "; exception ");
    put_string(out.json, bytes_of_text(exception->id));
    put(out.text, exception->id);
    if (exception->dismissed)
        put_both(out, ",\"state\":\"dismissed\"}", " was dismissed");
    else
        put_both(out, ",\"state\":\"open\"}", " is open");
}

void sighting_describe(const struct sighting *seen, struct buffer *json, struct buffer *text)
{
    struct lines out = {json, text};
    const char *kind = finding_names[seen->kind == FINDING_EXCEPTED ? FINDING_INVALID : seen->kind];
    put_both(out, "{\"mapping\":", seen->table->name);
    json_put_string(bytes_of_text(seen->table->name), json);
    put_both(out, ",\"kind\":\"", ": ");
    put_both(out, kind, kind);
    put(json, "\"");
    if (seen->expected == NULL || seen->expected->key.length > 0)
        put_key(out, seen->table, seen->expected != NULL ? seen->expected->key.data : seen->found.data);
    if (seen->expected != NULL)
        put_record(out, seen);
    if (seen->expected != NULL && seen->kind == FINDING_DIFFERING)
        put_columns(out, seen->table, seen->expected->rest.data, seen->found.data + seen->expected->key.length);
    if (seen->is_repeat)
        put_both(out, ",\"repeated\":true", "; another row has the same key");
    if (seen->exception != NULL)
        put_exception(out, seen->exception);
    put(json, "}");
}
