#include "schema/avro_file.h"

#include <avro.h>

#include "base/avro_binary.h"

bool avro_file_begin(const json_t *schema, json_t *metadata, struct avro_sync *sync, struct buffer *out,
                     struct error *err)
{
    g_autofree char *text = json_to_text(schema);
    avro_schema_t parsed = NULL;
    if (avro_schema_from_json_length(text, strlen(text), &parsed) != 0)
        return error_set(err, ERROR_CONFIG, "cannot describe the columns in Avro: %s", avro_strerror());
    avro_schema_decref(parsed);

    g_autoptr(json_t) all = json_pack("{ss ss}", "avro.schema", text, "avro.codec", "null");
    json_object_update(all, metadata);
    buffer_append(out, "Obj\x01", 4);
    avro_put_long(out, (int64_t)json_object_size(all));
    const char *name;
    json_t *value;
    json_object_foreach (all, name, value) {
        avro_put_bytes(out, bytes_of_text(name));
        avro_put_bytes(out, bytes_of_text(json_string_value(value)));
    }
    avro_put_long(out, 0);
    for (size_t i = 0; i < sizeof sync->marker; i++)
        sync->marker[i] = (uint8_t)g_random_int();
    buffer_append(out, sync->marker, sizeof sync->marker);
    return true;
}

void avro_file_frame(const struct avro_sync *sync, int64_t count, struct buffer *head, struct buffer *records)
{
    avro_put_long(head, count);
    avro_put_long(head, (int64_t)records->length);
    buffer_append(records, sync->marker, sizeof sync->marker);
}
