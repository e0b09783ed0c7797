/* Every setting of the pipeline file, described once. The tables drive validation and --set, and a test holds
 * docs/pipeline.md to them. */
#pragma once
#include "cli/pipeline/node.h"

enum setting_type {
    SETTING_TEXT,
    SETTING_NUMBER,
    SETTING_BOOLEAN,
    SETTING_CHOICE,
    SETTING_LIST,       /* of text; one value alone is a list of one */
    SETTING_PROPERTIES, /* any names, each with text */
    SETTING_TESTS,      /* field names, each with a value, a list, or {not: either} */
    SETTING_VALUES,     /* any names, each with text or null */
    SETTING_SECTIONS,   /* a list, each with `members` */
    SETTING_SECTION,    /* `members` */
    SETTING_NAMED,      /* any names, each with `members` */
};

struct setting {
    const char *name; /* NULL ends a table */
    enum setting_type type;
    bool is_required;
    const char *only_for; /* the one source type that it suits, or NULL */
    const char *fallback; /* the default, or NULL */
    int least, most;      /* SETTING_NUMBER */
    const char *choices;  /* SETTING_CHOICE: between bars */

    const struct setting *members;
};

extern const struct setting pipeline_settings[];

/* Applies one "a.b=value". */
bool settings_override(struct node *root, const char *assignment, struct error *err);

/* Checks the tree against the tables and leaves it in one form: defaults filled in, empty settings gone, lists as
 * lists, booleans as "true" or "false", and choices in lower case. */
bool settings_check(struct node *root, struct error *err);

/* For a tree that passed. An absent member is 0 or false. */
int setting_number(const struct node *section, const char *name);
bool setting_is(const struct node *section, const char *name, const char *value);
