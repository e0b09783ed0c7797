/* What going from one version of a layout to a later one means for each kind of target. Pure. */
#pragma once
#include "apply/checkpoint.h"
#include "apply/target_settings.h"

static inline bool target_has_ddl(enum target_kind kind)
{
    return kind == TARGET_POSTGRESQL || kind == TARGET_SQLITE;
}

/* The first version after `older`, up to `newer`, to which the table cannot be carried over; or NULL. */
const struct mapping *layout_find_unsafe(enum target_kind kind, const struct mapping *older,
                                         const struct mapping *newer);

/* Why rows read under `older` are not what `newer` would give; or NULL. The caller frees it. `are_new`: they are
 * written in the shape of `newer`, with its backfill, and are not left for the target to fill. */
char *layout_why_stale(enum target_kind kind, const struct mapping *older, const struct mapping *newer, bool are_new);

/* For a report: marks the mappings that will need a load for a layout that the logs have reached, though no change to
 * them has come under it yet. */
void layouts_mark_overdue(struct checkpoint *point, struct mapping *const *mappings, enum target_kind kind);
