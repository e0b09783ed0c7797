/* What the rules make of each item of a layout: whether it is decoded, how, and under what name. */
#pragma once
#include "schema/plan.h"

#define COLUMN_NAME_MAX 63

struct choice {
    struct field_rule rule; /* with what passes down from its groups */
    bool has_rule;
    bool listed;    /* among the rules' columns */
    bool picked;    /* it, or an item under it, is listed or has a test */
    bool displaced; /* a first definition that gives way to a redefinition */
    bool is_field;  /* one value: an elementary item, or a group that is read whole */
    bool active;    /* in a definition in use, and a named field or above one */
    bool output;    /* active, selected and not dropped; or above such a field */
    size_t rank;    /* of the earliest entry of `columns` that selects it */
    char *name;     /* of an active field or table */
};

/* Gives a choice for each item, by index. Fails with ERROR_CONFIG. */
GArray *choices_make(const struct layout *record, const struct plan_rules *rules, struct error *err);

/* In names.c: names the active fields and tables. */
bool choices_name(const struct layout *record, char *const *taken, struct choice *choices, struct error *err);
