#include "capture/log/saved.h"

json_t *saved_bytes(const void *data, size_t length)
{
    if (length == 0)
        return NULL;
    g_autofree char *text = g_base64_encode(data, length);
    return json_string(text);
}

void saved_bytes_append(const json_t *object, const char *name, struct buffer *out)
{
    gsize length = 0;
    g_autofree guchar *data = g_base64_decode(json_member_text(object, name), &length);
    if (length > 0)
        buffer_append(out, data, length);
}

void saved_bytes_copy(const json_t *object, const char *name, void *out, size_t length)
{
    g_auto(buffer) data = {0};
    saved_bytes_append(object, name, &data);
    if (data.data != NULL && data.length == length)
        memcpy(out, data.data, length);
}
