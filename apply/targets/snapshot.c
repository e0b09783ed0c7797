/* From values as PostgreSQL and SQLite print them, to cells. */
#include "apply/targets/snapshot.h"

/* An odd cell is longer than any number's: this many zeros, and then its text. */
#define ODD_PADDING 17

void row_put_printed(struct buffer *row, const struct column *column, struct bytes text)
{
    struct value value = {.number = 0};
    if (column_is_bytes(column)) {
        row_put_bytes(row, text);
    } else if (value_parse(column, text, &value)) {
        row_put_value(row, column, &value);
    } else {
        write_be32(buffer_extend(row, CELL_HEADER), (uint32_t)(ODD_PADDING + text.length));
        memset(buffer_extend(row, ODD_PADDING), 0, ODD_PADDING);
        buffer_append(row, text.data, text.length);
    }
}

struct bytes cell_odd_text(const uint8_t *cell, const struct column *column)
{
    size_t length = cell_size(cell) - CELL_HEADER;
    if (column_is_bytes(column) || length < ODD_PADDING)
        return (struct bytes){0};
    return (struct bytes){cell + CELL_HEADER + ODD_PADDING, length - ODD_PADDING};
}
