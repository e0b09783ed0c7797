/* Rows as PostgreSQL's binary arrays, one for each column. */
#include "apply/targets/postgres/postgres.h"

#include "base/clock.h"

/* Small enough that the server works on one statement while the next is being built. */
#define STATEMENT_ROWS 8192
#define STATEMENT_BYTES ((size_t)2 * 1024 * 1024)

#define DAYS_1970_TO_2000 10957
#define ARRAY_HEADER 20
#define NUMERIC_NEGATIVE 0x4000
/* 38 digits and up to 3 more to align the point, in groups of 4. */
#define MOST_NUMERIC_GROUPS 11

struct wire_type wire_type_of(const struct column *column)
{
    switch (column->type) {
    case COLUMN_NUMBER:
        return column_is_integer(column) ? (struct wire_type){OID_INT8, "bigint"}
                                         : (struct wire_type){OID_NUMERIC, "numeric"};
    case COLUMN_FLOAT:
        return (struct wire_type){OID_FLOAT8, "double precision"};
    case COLUMN_DATE:
        return (struct wire_type){OID_DATE, "date"};
    case COLUMN_TIMESTAMP:
        return (struct wire_type){OID_TIMESTAMP, "timestamp"};
    case COLUMN_BYTES:
        return (struct wire_type){OID_BYTEA, "bytea"};
    default:
        return (struct wire_type){OID_TEXT, "text"};
    }
}

/* A numeric is digits in base 10000, cut at the decimal point, after a header of count, weight, sign and scale. */
static void put_numeric(struct buffer *array, int128 number, int scale)
{
    static const unsigned powers[] = {1, 10, 100, 1000};
    uint16_t groups[MOST_NUMERIC_GROUPS];
    int count = 0;
    uint128 wide = number < 0 ? 0 - (uint128)number : (uint128)number;
    for (; wide > UINT64_MAX || (count == 0 && scale % 4 != 0); count++) {
        unsigned divisor = count == 0 && scale % 4 != 0 ? powers[scale % 4] : 10000;
        uint128 quotient = wide > UINT64_MAX ? wide / divisor : (uint64_t)wide / divisor;
        groups[count] = (uint16_t)((wide - quotient * divisor) * (10000 / divisor));
        wide = quotient;
    }
    for (uint64_t rest = (uint64_t)wide; rest > 0; rest /= 10000)
        groups[count++] = (uint16_t)(rest % 10000);

    uint8_t *cell = buffer_extend(array, CELL_HEADER + 8 + 2 * (size_t)count);
    write_be32(cell, 8 + 2 * (uint32_t)count);
    write_be16(cell + 4, (uint16_t)count);
    write_be16(cell + 6, (uint16_t)(count - 1 - (scale + 3) / 4));
    write_be16(cell + 8, number < 0 ? NUMERIC_NEGATIVE : 0);
    write_be16(cell + 10, (uint16_t)scale);
    for (int i = 0; i < count; i++)
        write_be16(cell + 12 + 2 * i, groups[count - 1 - i]);
}

static void put_element(struct buffer *array, const struct column *column, const uint8_t *cell, size_t size)
{
    if (size == CELL_HEADER || column_is_bytes(column) || column_is_integer(column) || column->type == COLUMN_FLOAT) {
        buffer_append(array, cell, size);
        return;
    }
    int128 number = cell_value(cell, column).number;
    if (column->type == COLUMN_NUMBER) {
        put_numeric(array, number, column->scale);
    } else if (column->type == COLUMN_TIMESTAMP) {
        row_put_integer(array, (int64_t)number - DAYS_1970_TO_2000 * (86400 * SECOND));
    } else {
        write_be32(buffer_extend(array, CELL_HEADER), 4);
        write_be32(buffer_extend(array, 4), (uint32_t)(number - DAYS_1970_TO_2000));
    }
}

size_t wire_put_arrays(struct buffer *arrays, const struct table *table, size_t column_count,
                       const uint8_t *const *rows, size_t row_count)
{
    for (size_t i = 0; i < column_count; i++) {
        arrays[i].length = 0;
        buffer_extend(&arrays[i], ARRAY_HEADER);
    }
    size_t taken = 0;
    for (size_t bytes = 0; taken < MIN(row_count, STATEMENT_ROWS) && bytes < STATEMENT_BYTES; taken++) {
        const uint8_t *cell = rows[taken];
        __builtin_prefetch(rows[MIN(taken + 4, row_count - 1)]);
        for (size_t i = 0; i < column_count; i++) {
            size_t size = cell_size(cell);
            put_element(&arrays[i], &table->columns[i], cell, size);
            cell += size;
        }
        bytes += (size_t)(cell - rows[taken]);
    }
    for (size_t i = 0; i < column_count; i++) {
        /* One dimension, nulls allowed, the elements' type, their count, and the first index. */
        const uint32_t header[] = {1, 1, wire_type_of(&table->columns[i]).element, (uint32_t)taken, 1};
        for (size_t n = 0; n < G_N_ELEMENTS(header); n++)
            write_be32(arrays[i].data + 4 * n, header[n]);
    }
    return taken;
}

bool wire_can_copy(const struct column *column, Oid type)
{
    Oid sent = wire_type_of(column).element;
    if (sent == OID_INT8)
        return type == OID_INT8 || type == OID_NUMERIC || (type == OID_INT4 && column->precision <= 9) ||
               (type == OID_INT2 && column->precision <= 4);
    return type == sent ||
           (sent == OID_TEXT && (type == OID_VARCHAR || type == OID_BPCHAR || type == OID_JSON || type == OID_JSONB));
}

static void put_copy_value(struct buffer *data, const struct column *column, Oid type, const uint8_t *cell, size_t size)
{
    if (type == OID_INT4 || type == OID_INT2) {
        size_t width = type == OID_INT4 ? 4 : 2;
        row_put_bytes(data, (struct bytes){cell + size - width, width});
    } else if (type == OID_JSONB) {
        write_be32(buffer_extend(data, CELL_HEADER), (uint32_t)(size - CELL_HEADER + 1));
        *buffer_extend(data, 1) = 1; /* the format's version */
        buffer_append(data, cell + CELL_HEADER, size - CELL_HEADER);
    } else if (type == OID_NUMERIC) {
        put_numeric(data, cell_value(cell, column).number, column->scale);
    } else {
        put_element(data, column, cell, size);
    }
}

void wire_put_copy_row(struct buffer *data, const struct table *table, const Oid *types, const uint8_t *row)
{
    write_be16(buffer_extend(data, 2), (uint16_t)table->column_count);
    for (size_t i = 0, size; i < table->column_count; row += size, i++) {
        size = cell_size(row);
        if (read_be32(row) == NULL_CELL)
            row_put_null(data);
        else
            put_copy_value(data, &table->columns[i], types[i], row, size);
    }
}
