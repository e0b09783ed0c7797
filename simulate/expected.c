#include "simulate/expected.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

#define WRITE_BYTES (1 << 20)

struct table {
    const struct mapping *mapping;
    mapping_decoder *decoder;
    struct value *values;
};

struct lines {
    const char *path;
    int descriptor;
    struct buffer text;
};

struct expectation {
    struct output *output;
    const struct population *people;
    GArray *tables;
    struct lines journal;
    struct portrait portrait;
};

static void write_lines(struct output *output, struct lines *lines, size_t at_least)
{
    if (lines->text.length < at_least)
        return;
    output_write(output, lines->descriptor, lines->path, buffer_bytes(&lines->text));
    lines->text.length = 0;
}

static void close_lines(struct output *output, struct lines *lines)
{
    write_lines(output, lines, 1);
    output_close(lines->descriptor);
    buffer_free(&lines->text);
}

expectation *expectation_new(struct output *output, const struct population *people)
{
    const struct simulation *settings = output->settings;
    expectation *expected = g_new0(expectation, 1);
    *expected = (expectation){output, people, g_array_new(false, false, sizeof(struct table)),
                              .journal = {.path = settings->journal, .descriptor = -1}};
    if (settings->journal != NULL)
        expected->journal.descriptor = output_open(output, settings->journal, O_TRUNC);
    for (size_t i = 0; i < settings->mapping_count && !output_failed(output); i++) {
        const struct mapping *mapping = settings->mappings[i];
        struct table table = {mapping, mapping_decoder_new(mapping, output->err),
                              g_new(struct value, mapping->column_count)};
        g_array_append_val(expected->tables, table);
    }
    return expected;
}

void expectation_free(expectation *expected)
{
    close_lines(expected->output, &expected->journal);
    for (guint i = 0; i < expected->tables->len; i++) {
        mapping_decoder_free(g_array_index(expected->tables, struct table, i).decoder);
        g_free(g_array_index(expected->tables, struct table, i).values);
    }
    g_array_unref(expected->tables);
    portrait_clear(&expected->portrait);
    g_free(expected);
}

static enum decode_outcome decode(expectation *expected, const struct table *table, uint32_t row, uint32_t version,
                                  struct error *err)
{
    const struct record_type *type = population_type(expected->people, row);
    population_portray(expected->people, row, version, &expected->portrait);
    bool is_ksds = type->segment == NULL && type->organisation == ORGANISATION_KEYED;
    struct source_record record = {buffer_bytes(&expected->portrait.key), is_ksds ? (int32_t)type->key_offset : -1,
                                   portrait_image(&expected->portrait)};
    return mapping_decode(table->decoder, &record, table->values, err);
}

static void append_row(const struct table *table, struct buffer *out)
{
    for (size_t i = 0; i < table->mapping->column_count; i++) {
        buffer_append(out, i == 0 ? "{" : ",", 1);
        json_put_string(bytes_of_text(table->mapping->columns[i].name), out);
        buffer_append(out, ":", 1);
        value_format_json(&table->mapping->columns[i], &table->values[i], out);
    }
    buffer_append(out, "}", 1);
}

void expectation_journal(expectation *expected, int64_t unit_number, enum action action, uint32_t row, uint32_t version)
{
    static const char *const names[] = {
        [ACTION_UPDATE] = "update", [ACTION_INSERT] = "insert", [ACTION_DELETE] = "delete"};
    struct lines *journal = &expected->journal;
    for (guint i = 0; journal->path != NULL && i < expected->tables->len && !output_failed(expected->output); i++) {
        const struct table *table = &g_array_index(expected->tables, struct table, i);
        struct error invalid;
        if (strcmp(table->mapping->source, population_type(expected->people, row)->source) != 0 ||
            decode(expected, table, row, version, &invalid) != DECODE_ROW)
            continue;
        size_t room = strlen(table->mapping->name) + 80;
        journal->text.length += snprintf((char *)buffer_reserve(&journal->text, room), room,
                                         "{\"unit\":%" PRId64 ",\"op\":\"%s\",\"table\":\"%s\",\"row\":", unit_number,
                                         names[action], table->mapping->name);
        append_row(table, &journal->text);
        buffer_append(&journal->text, "}\n", 2);
        write_lines(expected->output, journal, WRITE_BYTES);
    }
}

static void write_table(expectation *expected, const struct table *table, const struct roster *roster)
{
    g_autofree char *path =
        g_strconcat(expected->output->settings->expected_folder, "/", table->mapping->name, ".jsonl", NULL);
    struct lines lines = {.path = path, .descriptor = output_open(expected->output, path, O_TRUNC)};
    struct error invalid;
    int64_t invalid_count = 0;
    for (uint32_t i = 0; i < roster->living && !output_failed(expected->output); i++) {
        uint32_t row = g_array_index(roster->rows, uint32_t, i);
        enum decode_outcome outcome =
            decode(expected, table, row, population_row(expected->people, row)->version, &invalid);
        if (outcome == DECODE_INVALID && invalid_count++ == 0)
            log_warning("%s leaves out invalid records, such as one where %s", path, invalid.cause);
        if (outcome != DECODE_ROW)
            continue;
        append_row(table, &lines.text);
        buffer_append(&lines.text, "\n", 1);
        write_lines(expected->output, &lines, WRITE_BYTES);
    }
    close_lines(expected->output, &lines);
}

void expectation_finish(expectation *expected)
{
    const GPtrArray *types = expected->people->types;
    for (guint i = 0; expected->output->settings->expected_folder != NULL && i < expected->tables->len; i++) {
        const struct table *table = &g_array_index(expected->tables, struct table, i);
        guint type = 0;
        while (strcmp(((const struct record_type *)types->pdata[type])->source, table->mapping->source) != 0)
            type++;
        if (table->mapping->identity == IDENTITY_NONE)
            log_info("there are no expected rows for \"%s\", which is a history table", table->mapping->name);
        else
            write_table(expected, table, &expected->people->rosters[type]);
    }
}
