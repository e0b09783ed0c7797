/* Small conveniences over Jansson. A missing member reads as zero or empty. */
#pragma once
#include <glib.h>
#include <jansson.h>
#include <stdint.h>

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
