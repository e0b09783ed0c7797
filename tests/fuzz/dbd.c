/* Parses a DBD, maps each of its segments by its own fields, and decodes the input as one of them. */
#include "cli/setup/descriptions.h"

static void decode_with(const struct mapping *mapping, struct bytes input)
{
    struct error err = {0};
    g_autoptr(mapping_decoder) decoder = mapping_decoder_new(mapping, &err);
    g_autofree struct value *values = g_new0(struct value, mapping->column_count);
    size_t key_length = mapping->levels[mapping->level_count - 1].key_length;
    struct source_record record = {{input.data, MIN(input.length, key_length)}, -1, input};
    mapping_decode(decoder, &record, values, &err);
    record.image = (struct bytes){0};
    mapping_decode_key(decoder, &record, values, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    struct bytes input = {data, size};
    g_autoptr(dbd) database = dbd_parse(input, "fuzz.dbd", &err);
    g_autoptr(GPtrArray) mappings = mapping_list_new();
    if (database == NULL || !mapping_list_add_segments(mappings, database, NULL, &err)) {
        g_assert(err.kind == ERROR_CONFIG);
        return 0;
    }
    for (guint i = 0; i < mappings->len; i++)
        decode_with(mappings->pdata[i], input);
    return 0;
}
