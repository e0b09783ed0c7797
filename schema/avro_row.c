#include "base/avro_binary.h"
#include "schema/row_writer.h"

static bool is_long(const struct column *column)
{
    return column->scale == 0 && column->precision <= 18;
}

static json_t *avro_type(const struct column *column)
{
    switch (column->type) {
    case COLUMN_NUMBER:
        return is_long(column) ? json_string("long")
                               : json_pack("{ss ss si si}", "type", "bytes", "logicalType", "decimal", "precision",
                                           column->precision, "scale", column->scale);
    case COLUMN_FLOAT:
        return json_string("double");
    case COLUMN_DATE:
        return json_pack("{ss ss}", "type", "int", "logicalType", "date");
    case COLUMN_TIMESTAMP:
        return json_pack("{ss ss}", "type", "long", "logicalType", "local-timestamp-micros");
    case COLUMN_BYTES:
        return json_string("bytes");
    default:
        return json_string("string");
    }
}

static char *avro_name(const char *name)
{
    char *valid = g_strconcat(g_ascii_isdigit(*name) || *name == '\0' ? "_" : "", name, NULL);
    return g_strcanon(valid, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

/* A name that had to change gives way to those that did not. */
static const char *claim_name(GHashTable *claimed, const char *name)
{
    g_autofree char *valid = avro_name(name);
    if (g_str_equal(valid, name))
        return name;
    char *unique = g_strdup(valid);
    for (size_t number = 2; g_hash_table_contains(claimed, unique); number++) {
        g_free(unique);
        unique = g_strdup_printf("%s_%zu", valid, number);
    }
    g_hash_table_add(claimed, unique);
    return unique;
}

json_t *avro_row_schema(const char *name, const struct column *columns, size_t count)
{
    g_autoptr(GHashTable) claimed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < count; i++)
        g_hash_table_add(claimed, g_strdup(columns[i].name));
    json_t *fields = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(fields, json_pack("{ss s[so] sn}", "name", claim_name(claimed, columns[i].name), "type",
                                                "null", avro_type(&columns[i]), "default"));
    /* Avro keeps its types' names for itself. */
    static const char *const reserved[] = {"null",   "boolean", "int",   "long", "float", "double", "bytes", "string",
                                           "record", "enum",    "array", "map",  "fixed", "union",  "error", NULL};
    g_autofree char *valid = avro_name(name);
    g_autofree char *record = g_strconcat(valid, g_strv_contains(reserved, valid) ? "_row" : "", NULL);
    return json_pack("{ss ss ss so}", "type", "record", "name", record, "namespace", "ironwake", "fields", fields);
}

/* Big-endian two's complement, in as few bytes as hold it. */
static void put_decimal(int128 number, struct buffer *out)
{
    uint8_t bytes[sizeof number];
    write_be64(bytes, (uint64_t)((uint128)number >> 64));
    write_be64(bytes + 8, (uint64_t)number);
    size_t start = 0;
    while (start + 1 < sizeof bytes && bytes[start] == (bytes[start + 1] >= 0x80 ? UINT8_MAX : 0))
        start++;
    avro_put_bytes(out, (struct bytes){bytes + start, sizeof bytes - start});
}

static void put_double(double real, struct buffer *out)
{
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    bits = htole64(bits);
    buffer_append(out, &bits, sizeof bits);
}

void avro_row_encode(const struct column *columns, size_t count, const struct value *values, struct buffer *out)
{
    for (size_t i = 0; i < count; i++) {
        enum column_type type = columns[i].type;
        avro_put_long(out, !values[i].is_null);
        if (values[i].is_null)
            continue;
        if (type == COLUMN_NUMBER && !is_long(&columns[i]))
            put_decimal(values[i].number, out);
        else if (type == COLUMN_NUMBER || type == COLUMN_DATE || type == COLUMN_TIMESTAMP)
            avro_put_long(out, (int64_t)values[i].number);
        else if (type == COLUMN_FLOAT)
            put_double(values[i].real, out);
        else
            avro_put_bytes(out, values[i].bytes);
    }
}
