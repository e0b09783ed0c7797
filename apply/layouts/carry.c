#include "apply/layouts/carry.h"

/* A column that comes back has values in the table that the waiting rows do not know of. */
bool carry_is_possible(const struct mapping *older, const struct mapping *newer)
{
    for (size_t version = older->version + 1; version <= newer->version; version++) {
        const struct layout_change *change = newer->versions[version]->change;
        for (size_t i = 0; i < change->column_count; i++) {
            if ((change->columns[i].fate & COLUMN_RETURNED) != 0)
                return false;
        }
    }
    return true;
}

struct carrying {
    const struct table *now;
    const struct column_change **changes; /* by cell; NULL where it is copied */
};

/* A safe change leaves each cell in its place, and adds the new ones at the end. */
static void carry_row(void *context, const uint8_t *cell, struct buffer *out)
{
    const struct carrying *work = context;
    for (size_t i = 0; i < work->now->column_count; i++) {
        const struct column_change *change = work->changes[i];
        if (change != NULL && change->was == NULL) {
            row_put_value(out, change->is,
                          change->backfill != NULL ? change->backfill : &(struct value){.is_null = true});
            continue;
        }
        if (change == NULL) {
            buffer_append(out, cell, cell_size(cell));
        } else {
            struct value value = cell_value(cell, change->was);
            value.number = number_add_decimals(value.number, change->is->scale - change->was->scale);
            row_put_value(out, change->is, &value);
        }
        cell += cell_size(cell);
    }
}

void carry_rows(batch *rows, size_t index, const struct table *now)
{
    const struct layout_change *change = now->mapping->change;
    g_autofree const struct column_change **changes = g_new0(const struct column_change *, now->column_count);
    size_t own_columns = now->column_count - now->mapping->column_count; /* a history table's */
    bool differs = false;
    for (const struct column_change *each = change->columns; each < change->columns + change->column_count; each++) {
        size_t column = (size_t)(each->is - now->mapping->columns);
        if (each->was != NULL && (each->is->type != COLUMN_NUMBER || (each->fate & COLUMN_WIDENED) == 0))
            continue;
        changes[now->declared != NULL ? now->declared[column] : own_columns + column] = each;
        differs = true;
    }
    if (differs)
        batch_rewrite_rows(rows, index, carry_row, &(struct carrying){now, changes});
}
