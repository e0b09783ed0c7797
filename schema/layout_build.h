/* What the copybook reader and the plan compiler need of layout.c beyond layout.h. */
#pragma once
#include "schema/layout.h"

enum {
    LEVEL_RECORD = 1,
    LEVEL_DEEPEST = 49,
    LEVEL_RENAMES = 66,
    LEVEL_ALONE = 77,
    LEVEL_CONSTANT = 78,
    LEVEL_CONDITION = 88
};

/* A layout of the root alone. */
struct layout *layout_new_empty(void);

/* Appends a copy of `fields` as the last item under `parent`. Its text must last as long as the layout. */
struct item *layout_append(struct layout *record, struct item *parent, const struct item *fields);

/* The items that a name, perhaps qualified, may mean, in the order of declaration. */
GPtrArray *layout_find_all(const struct layout *record, const char *name);

/* Whether the item shares its storage with a sibling, which fixes that storage at its greatest size. */
bool item_is_overlaid(const struct item *item);

/* Whether a record's reader knows where `field` is by the time it comes to `user`, as far as tables and redefinitions
 * decide it. */
bool item_is_in_reach(const struct item *field, const struct item *user);
