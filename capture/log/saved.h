/* How binary values stand in the saved state. */
#pragma once
#include "base/json.h"

/* Store clock values do not fit JSON's signed integers, so they go by their bit pattern. */
static inline json_int_t saved_bits(uint64_t value)
{
    return (json_int_t)value;
}

static inline uint64_t saved_bits_at(const json_t *object, const char *name)
{
    return (uint64_t)json_member_integer(object, name);
}

static inline bool saved_flag_at(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

/* NULL when there are no bytes, for json_pack's "o*". */
json_t *saved_bytes(const void *data, size_t length);
/* Appends what saved_bytes saved. */
void saved_bytes_append(const json_t *object, const char *name, struct buffer *out);
/* Fills `out` if exactly `length` bytes were saved. */
void saved_bytes_copy(const json_t *object, const char *name, void *out, size_t length);
