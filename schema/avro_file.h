/* The framing of an Avro container file. avro-c's own writer would drop the logical types from the header. Pure. */
#pragma once
#include "base/error.h"
#include "base/json.h"

struct avro_sync {
    uint8_t marker[16];
};

/* Appends a file's header, and chooses its marker. `metadata` is an object of more strings for it, or NULL.
 * Fails with ERROR_CONFIG if avro-c does not accept the schema. */
bool avro_file_begin(const json_t *schema, json_t *metadata, struct avro_sync *sync, struct buffer *out,
                     struct error *err);
/* Makes `count` encoded records a block: appends what goes before them to `head`, and what follows to `records`. */
void avro_file_frame(const struct avro_sync *sync, int64_t count, struct buffer *head, struct buffer *records);
