/* A copybook and its field rules as command-line options, compiled into a plan. */
#pragma once
#include "schema/plan.h"

typedef struct field_options {
    char *copybook, *codepage, *record, *on_invalid;
    char **copy_paths, **columns, **where, **when, **dates, **bytes, **trim;
    gboolean decimal_comma, full_tables;
} field_options;

/* Appends a GOptionEntry for each option. */
void field_options_describe(struct field_options *options, GArray *out);
bool field_options_given(const struct field_options *options);
void field_options_clear(struct field_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(field_options, field_options_clear)

struct layout *field_options_load(const struct field_options *options, struct error *err);

/* Adds the options to `rules`, which gives the code page and the record's bounds, and compiles them. */
plan *field_options_compile(const struct field_options *options, const struct layout *record, struct plan_rules rules,
                            struct error *err);
