/* A target table, and its rows as batches hold them.
 *
 * A row is a run of cells, the key's first. A cell is a big-endian 32-bit length, or NULL_CELL, and then the value:
 * text and bytes as they are, a float as its big-endian bits, and all else as a big-endian integer of 8 bytes, or of
 * 16 for a number of more than 18 digits. Equal keys are equal bytes, and most cells are already what PostgreSQL takes.
 */
#pragma once
#include "schema/value.h"

#define NULL_CELL UINT32_MAX
#define CELL_HEADER 4
#define MOST_INTEGER_DIGITS 18
/* A segment has at most 14 ancestors. */
#define MOST_PREFIXES 14

struct table {
    const char *name;
    const struct column *columns; /* in the order of a row's cells */
    size_t column_count, key_count;
    const size_t *declared; /* the order in which a new table lists its columns; NULL for the same */
    /* The numbers of leading key columns by which rows may be deleted together, rising. */
    size_t prefixes[MOST_PREFIXES];
    size_t prefix_count;
    const struct mapping *mapping; /* the version whose rows it holds; NULL for ironwake's own */
};

// clang-format off
#define TEXT_COLUMN(called) {.name = called, .type = COLUMN_TEXT}
#define BYTES_COLUMN(called) {.name = called, .type = COLUMN_BYTES}
#define BIGINT_COLUMN(called) {.name = called, .type = COLUMN_NUMBER, .precision = MOST_INTEGER_DIGITS}
#define TIMESTAMP_COLUMN(called) {.name = called, .type = COLUMN_TIMESTAMP}
// clang-format on

static inline bool table_is_keyed_by(const struct table *table, const char *column)
{
    for (size_t i = 0; i < table->key_count; i++) {
        if (strcmp(table->columns[i].name, column) == 0)
            return true;
    }
    return false;
}

static inline bool column_is_bytes(const struct column *column)
{
    return column->type == COLUMN_TEXT || column->type == COLUMN_BYTES || column->type == COLUMN_JSON;
}

static inline bool column_is_wide(const struct column *column)
{
    return column->type == COLUMN_NUMBER && column->precision > MOST_INTEGER_DIGITS;
}

static inline bool column_is_integer(const struct column *column)
{
    return column->type == COLUMN_NUMBER && column->scale == 0 && !column_is_wide(column);
}

static inline void row_put_null(struct buffer *row)
{
    write_be32(buffer_extend(row, CELL_HEADER), NULL_CELL);
}

static inline void row_put_bytes(struct buffer *row, struct bytes value)
{
    write_be32(buffer_extend(row, CELL_HEADER), (uint32_t)value.length);
    buffer_append(row, value.data, value.length);
}

static inline void row_put_text(struct buffer *row, const char *text)
{
    row_put_bytes(row, bytes_of_text(text));
}

static inline void row_put_integer(struct buffer *row, int64_t value)
{
    uint8_t *cell = buffer_extend(row, CELL_HEADER + 8);
    write_be32(cell, 8);
    write_be64(cell + CELL_HEADER, (uint64_t)value);
}

void row_put_value(struct buffer *row, const struct column *column, const struct value *value);

/* With its header. */
static inline size_t cell_size(const uint8_t *cell)
{
    uint32_t length = read_be32(cell);
    return CELL_HEADER + (length == NULL_CELL ? 0 : (size_t)length);
}

/* The size of a row's first `count` cells. */
static inline size_t cells_size(const uint8_t *row, size_t count)
{
    size_t size = 0;
    while (count-- > 0)
        size += cell_size(row + size);
    return size;
}

struct value cell_value(const uint8_t *cell, const struct column *column);

/* As `acct_id = 7, kind = "A"`. The caller frees it. */
char *row_describe_key(const struct table *table, const uint8_t *row, size_t key_count);
