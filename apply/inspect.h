/* Reads a target's checkpoints and ledger again and again, over one connection that changes nothing. */
#pragma once
#include "apply/apply.h"

typedef struct inspector inspector;

/* Borrows `settings`. */
inspector *inspector_new(const struct apply_settings *settings);
void inspector_close(inspector *looker); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(inspector, inspector_close)

/* An object that the caller owns. After a failure, close the inspector.
 * - `mappings`, as in `status`, and the sum of their `applied`; `applied_through`; `unmapped`.
 * - `partitions`: for each, its `next_offset`, and its own share of `mappings`.
 * - `causes`: the open exceptions, as a `count` for each `partition`, `mapping`, `kind`, `field` and `operation`. These
 *   hold nothing from a record. */
json_t *inspector_read(inspector *looker, struct error *err);
