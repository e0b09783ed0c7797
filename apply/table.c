#include "apply/table.h"

void row_put_value(struct buffer *row, const struct column *column, const struct value *value)
{
    if (value->is_null) {
        row_put_null(row);
    } else if (column_is_bytes(column)) {
        row_put_bytes(row, value->bytes);
    } else if (column->type == COLUMN_FLOAT) {
        int64_t bits;
        memcpy(&bits, &value->real, sizeof bits);
        row_put_integer(row, bits);
    } else if (column_is_wide(column)) {
        uint8_t *cell = buffer_extend(row, CELL_HEADER + 16);
        write_be32(cell, 16);
        write_be64(cell + CELL_HEADER, (uint64_t)((uint128)value->number >> 64));
        write_be64(cell + CELL_HEADER + 8, (uint64_t)value->number);
    } else {
        row_put_integer(row, (int64_t)value->number);
    }
}

struct value cell_value(const uint8_t *cell, const struct column *column)
{
    struct value value = {.is_null = read_be32(cell) == NULL_CELL};
    const uint8_t *data = cell + CELL_HEADER;
    if (value.is_null)
        return value;
    if (column_is_bytes(column)) {
        value.bytes = (struct bytes){data, read_be32(cell)};
    } else if (column->type == COLUMN_FLOAT) {
        uint64_t bits = read_be64(data);
        memcpy(&value.real, &bits, sizeof bits);
    } else if (column_is_wide(column)) {
        value.number = (int128)((uint128)read_be64(data) << 64 | read_be64(data + 8));
    } else {
        value.number = (int64_t)read_be64(data);
    }
    return value;
}

char *row_describe_key(const struct table *table, const uint8_t *row, size_t key_count)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < key_count; row += cell_size(row), i++) {
        const struct column *column = &table->columns[i];
        struct value value = cell_value(row, column);
        g_auto(buffer) shown = {0};
        buffer_reserve(&shown, 1);
        if (!value.is_null)
            value_format(column, &value, &shown);
        g_string_append_printf(text, column->type == COLUMN_TEXT ? "%s%s = \"%.*s\"" : "%s%s = %.*s", i > 0 ? ", " : "",
                               column->name, BYTES_FORMAT(shown));
    }
    return g_string_free(text, FALSE);
}
