/* Reading whole tables as they were at one moment, a row at a time, whatever their columns' types. */
#pragma once
#include "apply/targets/target.h"

/* `row` is a run of cells, and lasts for the call. */
typedef bool (*snapshot_visitor)(void *context, struct bytes row, struct error *err);

/* Each takes a target that was opened with the same settings, and tables that were opened in it. */
struct snapshot_ops {
    /* Every read from now until the target is closed sees the same state. */
    bool (*begin)(struct target *target, struct error *err);
    /* In no order. */
    bool (*scan)(struct target *target, const struct table *table, snapshot_visitor visit, void *context,
                 struct error *err);
    /* Whether the table keeps some text in a type with a spelling of its own, as a date or jsonb has. NULL for never.
     */
    bool (*respells)(struct target *target, const struct table *table);
    /* Outside a snapshot: appends the rows as a scan would give them back. One that the types refuse is left as it is.
     */
    bool (*respell)(struct target *target, const struct table *table, const uint8_t *const *rows, size_t count,
                    struct buffer *out, struct error *err);
};

extern const struct snapshot_ops postgres_snapshot_ops, sqlite_snapshot_ops;

static inline const struct snapshot_ops *snapshot_ops_of(const struct target_settings *settings)
{
    return settings->kind == TARGET_POSTGRESQL ? &postgres_snapshot_ops : &sqlite_snapshot_ops;
}

/* Appends the cell for a value as a database prints it. If the field could never have that value, as with text in a
 * number's column or one decimal too many, the cell is odd: it keeps the text, and equals no cell of a record. */
void row_put_printed(struct buffer *row, const struct column *column, struct bytes text);
/* The text of an odd cell; absent for any other. */
struct bytes cell_odd_text(const uint8_t *cell, const struct column *column);
