#include "support/mapped.h"

void mapped_write(const char *name, const char *text)
{
    cr_assert(g_file_set_contents(scratch_path(name), text, -1, NULL));
}

void mapped_write_copybook(const char *name, const char *entries)
{
    g_autoptr(GString) text = g_string_new(entries);
    g_string_replace(text, ". ", ".\n       ", 0);
    mapped_write(name, g_string_prepend(text, "       ")->str);
}

struct pipeline *mapped_try(const char *source_type, const char *mappings, struct error *err)
{
    g_autofree char *text = g_strdup_printf(
        "name: p\ntarget: sqlite:t.db\ncodepage: ISO-8859-1\nsource: {type: %s, logs: a}\nmappings: {%s}\n",
        source_type, mappings);
    return pipeline_parse(scratch_path("p.yaml"), bytes_of_text(text), NULL, err);
}

struct pipeline *mapped_load(const char *source_type, const char *mappings)
{
    struct error err = {0};
    struct pipeline *loaded = mapped_try(source_type, mappings, &err);
    assert_ok(loaded != NULL, err);
    return loaded;
}

struct pipeline *mapped_data_set(const char *entries, const char *settings)
{
    mapped_write_copybook("c.cpy", entries);
    g_autofree char *mappings = g_strdup_printf("t: {dataset: D, copybook: c.cpy, %s}", settings);
    return mapped_load("cics", mappings);
}

void assert_refused(const char *source_type, const char *mappings, const char *part_of_cause)
{
    struct error err = {0};
    g_autoptr(pipeline) loaded = mapped_try(source_type, mappings, &err);
    cr_assert_null(loaded, "%s was accepted", mappings);
    cr_assert_eq(err.kind, ERROR_CONFIG);
    assert_mentions(err.cause, part_of_cause);
}

static const char *describe(const struct mapping *mapping, struct source_record record, bool key_only)
{
    static char text[4096];
    struct error err = {0};
    g_autoptr(mapping_decoder) decoder = mapping_decoder_new(mapping, &err);
    g_autofree struct value *values = g_new0(struct value, mapping->column_count);
    enum decode_outcome outcome = (key_only ? mapping_decode_key : mapping_decode)(decoder, &record, values, &err);
    if (outcome == DECODE_FILTERED)
        return "filtered";
    if (outcome == DECODE_INVALID) {
        cr_assert_eq(err.kind, ERROR_DATA);
        g_snprintf(text, sizeof text, "invalid: %s | %s", err.cause, err.hint);
        return text;
    }
    g_strlcpy(text, outcome == DECODE_UNSURE ? "unsure" : "", sizeof text);
    for (size_t i = 0; i < (key_only ? mapping->key_count : mapping->column_count); i++) {
        size_t column = key_only ? mapping->key[i] : i;
        g_auto(buffer) value = {0};
        buffer_append(&value, "null", values[column].is_null ? 4 : 0);
        if (!values[column].is_null)
            value_format(&mapping->columns[column], &values[column], &value);
        size_t used = strlen(text);
        g_snprintf(text + used, sizeof text - used, " %s=%.*s", mapping->columns[column].name,
                   BYTES_FORMAT(buffer_bytes(&value)));
    }
    return g_strchug(text);
}

const char *mapped_row(const struct mapping *mapping, struct source_record record)
{
    return describe(mapping, record, false);
}

const char *mapped_key(const struct mapping *mapping, struct source_record record)
{
    return describe(mapping, record, true);
}

const char *mapped_text_row(const struct mapping *mapping, const char *image)
{
    return mapped_row(mapping, (struct source_record){.image = bytes_of_text(image)});
}
