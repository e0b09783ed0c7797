/* For commands: how far a target's tables have come through their mappings' layouts. */
#pragma once
#include "apply/apply.h"
#include "apply/layouts/record.h"

struct layout_standing {
    const struct mapping *shape; /* the version whose columns the table has */
    int64_t reached;             /* the log time that apply or a load has got to; 0 before either */
};

/* One for each mapping. The caller frees them. */
struct layout_standing *layouts_find_standing(const struct apply_settings *settings, struct error *err);

/* Fails as an engine would at its start, on layouts or on tables that do not fit. Changes nothing. */
bool layouts_check(const struct apply_settings *settings, struct error *err);
/* The same for one mapping's layouts alone. */
bool layouts_check_mapping(const struct apply_settings *settings, size_t mapping, enum layout_waiver waiver,
                           struct error *err);

/* Makes the target remember the mapping's layouts as they are now, and adds or widens the columns that they need.
 * `*changed` is false if there was nothing to accept. */
bool layouts_accept(const struct apply_settings *settings, size_t mapping, bool *changed, struct error *err);

/* The statements that take a table, as ironwake made it, to this version from the one before. The caller frees them. */
char *layouts_ddl(const struct mapping *version, const struct target_settings *where, struct error *err);
