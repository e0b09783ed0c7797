/* One column in Avro: its type, and its values in binary. */
#pragma once
#include "base/avro_binary.h"
#include "base/json.h"
#include "schema/value.h"

static inline bool avro_is_decimal(const struct column *column)
{
    return column->type == COLUMN_NUMBER && (column->scale > 0 || column->precision > 18);
}

/* In avro_row.c. The caller owns both results. */
json_t *avro_column_type(const struct column *column);
/* Characters that Avro does not allow in a name become _. */
char *avro_legal_name(const char *name);

#define DECIMAL_SIZE sizeof(int128)

/* Fills `room` with big-endian two's complement, and gives as few of its last bytes as hold the number. */
static inline struct bytes decimal_bytes(int128 number, uint8_t room[static DECIMAL_SIZE])
{
    write_be64(room, (uint64_t)((uint128)number >> 64));
    write_be64(room + 8, (uint64_t)number);
    uint128 size = (uint128)(number < 0 ? ~number : number);
    int bits =
        size >> 64 != 0 ? 128 - __builtin_clzll((uint64_t)(size >> 64)) : 64 - __builtin_clzll((uint64_t)size | 1);
    size_t length = (size_t)bits / 8 + 1;
    return (struct bytes){room + DECIMAL_SIZE - length, length};
}

/* For a value that is not null. */
static inline void avro_put_value(struct buffer *out, const struct column *column, const struct value *value)
{
    if (avro_is_decimal(column)) {
        uint8_t room[DECIMAL_SIZE];
        avro_put_bytes(out, decimal_bytes(value->number, room));
    } else if (column->type == COLUMN_NUMBER || column->type == COLUMN_DATE || column->type == COLUMN_TIMESTAMP) {
        avro_put_long(out, (int64_t)value->number);
    } else if (column->type == COLUMN_FLOAT) {
        uint64_t bits;
        memcpy(&bits, &value->real, sizeof bits);
        bits = htole64(bits);
        buffer_append(out, &bits, sizeof bits);
    } else {
        avro_put_bytes(out, value->bytes);
    }
}
