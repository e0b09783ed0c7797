#include "base/bytes.h"

#include <xxhash.h>

guint bytes_table_hash(gconstpointer key)
{
    const struct bytes *bytes = key;
    return (guint)XXH3_64bits(bytes->data, bytes->length);
}

gboolean bytes_table_equal(gconstpointer a, gconstpointer b)
{
    return bytes_equal(*(const struct bytes *)a, *(const struct bytes *)b);
}

char *bytes_to_text(struct bytes bytes)
{
    return bytes.length == 0 ? g_strdup("") : g_utf8_make_valid((const char *)bytes.data, (gssize)bytes.length);
}

char *bytes_to_hex(struct bytes bytes, size_t most)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MIN(bytes.length, most); i++) {
        g_string_append_c(text, "0123456789ABCDEF"[bytes.data[i] >> 4]);
        g_string_append_c(text, "0123456789ABCDEF"[bytes.data[i] & 15]);
    }
    if (bytes.length > most)
        g_string_append(text, "...");
    return g_string_free(text, FALSE);
}

void buffer_grow(struct buffer *out, size_t more)
{
    out->capacity = MAX(MAX(out->capacity * 2, out->length + more), 64);
    out->data = g_realloc(out->data, out->capacity);
}

void buffer_free(struct buffer *out)
{
    g_free(out->data);
    *out = (struct buffer){0};
}
