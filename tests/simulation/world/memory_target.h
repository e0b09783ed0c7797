/* A database in memory, in the place of SQLite. It acts as PostgreSQL does under READ COMMITTED: others see a
 * transaction's rows once it commits, and a write waits for the transaction that last wrote its row. */
#pragma once
#include "apply/table.h"

#define MOST_COLUMNS 24
/* While the constraint stands, no table takes a row with this in its column "amount". */
#define FORBIDDEN_AMOUNT 999

struct stored_row {
    /* A cell for each column, or NULL for no row. A cell that was never set is NULL. */
    const uint8_t **committed, **pending, **backed_up;
    struct connection *writer; /* whose `pending` is; or NULL */
};

struct stored_table {
    char *name;
    struct column columns[MOST_COLUMNS];
    size_t column_count, key_count;
    GPtrArray *rows;
};

/* `after_commit` runs as soon as each commit is visible, in the process that made it. */
void memory_target_begin(void (*after_commit)(void));
void memory_target_end(void);
void memory_target_drop_constraint(void);
void memory_target_back_up(void);
/* Cuts every connection, and goes back to the last backup. */
void memory_target_restore(void);

/* NULL if there is none. */
const struct stored_table *memory_target_table(const char *name);
/* The next committed row from `*index` on, or NULL. */
const struct stored_row *stored_next(const struct stored_table *table, guint *index);
/* Null if the table has no such column. */
struct value stored_value(const struct stored_table *table, const struct stored_row *row, const char *column);
