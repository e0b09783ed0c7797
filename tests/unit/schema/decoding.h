/* Decodes a record given in hex by a copybook given as text, so that a test is one row of a table. */
#pragma once
#include <criterion/criterion.h>

#include "cli/field_options.h"
#include "schema/copybook.h"
#include "schema/row_writer.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

struct decoding {
    const char *copybook, *record;
    const char *want; /* the row, with ' for "; or "!" and part of the error */
    struct field_options options;
};

/* Exactly as long as its bytes, so that the sanitizer sees any read past them. */
static inline GBytes *from_hex(const char *hex)
{
    g_auto(buffer) bytes = {0};
    for (hex += strspn(hex, " "); *hex != '\0'; hex += 2 + strspn(hex + 2, " "))
        *buffer_extend(&bytes, 1) = (uint8_t)(g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]));
    return g_bytes_new(bytes.data, bytes.length);
}

static inline struct bytes range_of(GBytes *bytes)
{
    return (struct bytes){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

static inline struct layout *layout_of(const char *copybook)
{
    struct error err = {0};
    struct layout *record = copybook_parse("t.cpy", bytes_of_text(copybook), NULL, &err);
    cr_assert_not_null(record, "%s", err.cause);
    return record;
}

static inline const struct item *item_of(const struct layout *record, const char *name)
{
    struct error err = {0};
    const struct item *item = layout_find(record, name, &err);
    cr_assert_not_null(item, "%s", err.cause);
    return item;
}

static inline char *error_text(const struct error *err)
{
    return g_strdup_printf("!%s %s", err->cause, err->hint);
}

static inline char *row_text(const plan *compiled, const struct value *values)
{
    struct error err = {0};
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    g_autoptr(row_writer) writer =
        row_writer_new(ROWS_JSON, "row", plan_columns(compiled), plan_column_count(compiled), out, &err);
    cr_assert(row_writer_put(writer, values, &err) && row_writer_flush(writer, &err));
    fclose(out);
    return g_strdelimit(g_strchomp(text), "\"", '\'');
}

static inline char *decode_by_plan(const plan *compiled, const char *hex, struct error *err)
{
    if (compiled == NULL)
        return error_text(err);
    g_autoptr(GBytes) record = from_hex(hex);
    g_autoptr(plan_decoder) decoder = plan_decoder_new(compiled);
    g_autofree struct value *values = g_new0(struct value, plan_column_count(compiled));
    enum plan_match match = plan_match(compiled, range_of(record), err);
    if (match == MATCH_NO)
        return g_strdup("filtered");
    if (match == MATCH_YES && plan_decode(decoder, range_of(record), values, err))
        return row_text(compiled, values);
    cr_expect_eq(err->kind, ERROR_DATA);
    return error_text(err);
}

static inline void expect_outcome(char *got, const char *want, const char *what)
{
    const char *cause = want + strspn(want, "!");
    bool same = cause > want ? *got == '!' && strstr(got, cause) != NULL : strcmp(got, want) == 0;
    cr_expect(same, "%s\n   got %s\n  want %s", what, got, want);
    g_free(got);
}

static inline void expect_decodings(const struct decoding *cases, size_t count)
{
    for (const struct decoding *each = cases; each < cases + count; each++) {
        struct error err = {0};
        const struct field_options *options = &each->options;
        struct plan_rules rules = {.codepage =
                                       codepage_find(options->codepage != NULL ? options->codepage : "037", &err)};
        g_autoptr(layout) record = copybook_parse("t.cpy", bytes_of_text(each->copybook),
                                                  &(struct copybook_options){NULL, options->decimal_comma}, &err);
        g_autoptr(plan) compiled = record != NULL ? field_options_compile(options, record, rules, &err) : NULL;
        cr_expect(compiled != NULL || err.kind == ERROR_CONFIG);
        g_autofree char *what = g_strdup_printf("%.300s on %s", each->copybook, each->record);
        expect_outcome(decode_by_plan(compiled, each->record, &err), each->want, what);
    }
}

#define ROW(copybook_text, hex, ...)                                                                                   \
    {                                                                                                                  \
        .copybook = copybook_text, .record = hex, .want = __VA_ARGS__                                                  \
    }
#define VALUE(clauses, hex, value) ROW("05 A " clauses ".", hex, "{'a':" value "}")
#define INVALID(clauses, hex) ROW("05 A " clauses ".", hex, "!fields: {A: {if_invalid: set-null}}")
#define REFUSED(copybook_text, cause) ROW(copybook_text, "", "!" cause)

#define DECODING_TEST(suite, name, ...)                                                                                \
    Test(suite, name)                                                                                                  \
    {                                                                                                                  \
        const struct decoding cases[] = {__VA_ARGS__};                                                                 \
        expect_decodings(cases, G_N_ELEMENTS(cases));                                                                  \
    }
