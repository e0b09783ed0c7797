/* The SQL text that PostgreSQL and SQLite share. Names are always quoted, and a record's values are never part of it.
 */
#pragma once
#include "apply/targets/target.h"

void sql_append_name(GString *sql, const char *name);

/* Appends `pattern` for each column from `first` up to `end`, with `separator` between. In the pattern, @ is the
 * column's quoted name and # its number from 1. */
void sql_append_each(GString *sql, const struct table *table, size_t first, size_t end, const char *pattern,
                     const char *separator);

typedef void (*sql_type_writer)(GString *sql, const struct column *column, bool in_key);
void sql_append_create(GString *sql, const struct table *table, sql_type_writer append_type);

/* An existing table lacks the column, if `found` is NULL, or has it with a type that would alter values. Returns false.
 */
bool sql_refuse_column(const struct table *table, const struct column *column, const char *found,
                       sql_type_writer append_type, struct error *err);

#define SQL_ALTER_HINT                                                                                                 \
    "Nothing was changed. Drop the view or index that is in the way, or have the table's owner run the statements "    \
    "that \"ironwake layout diff\" prints, and run again."

/* ALTER TABLE "t" VERB COLUMN "c" */
void sql_start_alter(GString *sql, const struct table *table, const char *verb, const char *column);
/* UPDATE "t" SET "c" = */
void sql_start_update(GString *sql, const struct table *table, const char *column);
/* A backfill value. `opening` is empty for a bare number, and else ends with a quote. */
GString *sql_literal(const struct column *column, const struct value *value, const char *opening);
/* Backfills a new column that the table has already, if that is called for. `backfill` may be NULL. */
void sql_append_fill(GString *sql, const struct alteration *request, const struct column_change *change,
                     const char *backfill);
GString *sql_any_row(const struct table *table);

/* For any action but TRIAL_CHECK. */
const char *sql_of_trial(enum trial action);

/* Another table's foreign key would delete or change its rows if `table` were emptied. Returns false. */
bool sql_refuse_cascade(const char *table, const char *referrer, struct error *err);
