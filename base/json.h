/* Small conveniences over Jansson. A missing member reads as zero or empty. */
#pragma once
#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/clock.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static inline int64_t json_member_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static inline const char *json_member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

static inline json_t *json_of_text(struct bytes bytes)
{
    g_autofree char *text = bytes_to_text(bytes);
    return json_string(text);
}

/* Null for an absent range. */
static inline json_t *json_of_hex(struct bytes bytes)
{
    if (bytes.data == NULL)
        return json_null();
    g_autofree char *text = bytes_to_hex(bytes, SIZE_MAX);
    return json_string(text);
}

/* Null for 0, which stands for never. */
static inline json_t *json_of_time(int64_t time)
{
    return time != 0 ? json_string(time_format(time).text) : json_null();
}

/* NULL if the text is not JSON. */
static inline json_t *json_from_bytes(struct bytes text)
{
    return json_loadb((const char *)text.data, text.length, 0, NULL);
}

/* Compact, with the members in order. The caller frees it. */
static inline char *json_to_text(const json_t *value)
{
    return json_dumps(value, JSON_COMPACT);
}
