/* Altering a SQLite table for a new layout. Each step looks at the table first, so what was done by hand stands. */
#include "apply/targets/sql.h"
#include "apply/targets/sqlite_types.h"
#include "queue/sqlite_file.h"

#define SPARE_COLUMN "ironwake_widened"

static void append_addition(GString *sql, const struct table *table, const char *name, const struct column *column,
                            const char *backfill)
{
    sql_start_alter(sql, table, "ADD", name);
    g_string_append_c(sql, ' ');
    sqlite_append_type(sql, column, false);
    g_string_append_printf(sql, "%s%s;\n", backfill != NULL ? " DEFAULT " : "", backfill != NULL ? backfill : "");
}

/* SQLite cannot change a column's type, so another takes its place. */
static void append_retyping(GString *sql, const struct table *table, const struct column_change *change)
{
    struct table one = {.columns = change->is};
    g_autofree char *copy =
        sqlite_storage_of(change->is) != STORE_TEXT
            ? g_strdup("@;\n")
            : g_strdup_printf("iif(typeof(@) = 'real', printf('%%.%df', @), CAST(@ AS TEXT));\n", change->was->scale);
    append_addition(sql, table, SPARE_COLUMN, change->is, NULL);
    sql_start_update(sql, table, SPARE_COLUMN);
    sql_append_each(sql, &one, 0, 1, copy, "");
    sql_start_alter(sql, table, "DROP", change->is->name);
    g_string_append(sql, ";\n");
    sql_start_alter(sql, table, "RENAME", SPARE_COLUMN);
    sql_append_each(sql, &one, 0, 1, " TO @;\n", "");
}

/* A number that is kept as text has all its decimals. */
static void append_padding(GString *sql, const struct table *table, const struct column *column)
{
    g_autofree char *zeros = g_strnfill((gsize)column->scale, '0');
    g_autofree char *padded = g_strdup_printf(
        "substr(@ || iif(instr(@, '.'), '', '.') || '%s', 1, instr(@ || '.', '.') + %d) WHERE typeof(@) = 'text' AND "
        "length(@) - instr(@ || '.', '.') < %d;\n",
        zeros, column->scale, column->scale);
    sql_start_update(sql, table, column->name);
    sql_append_each(sql, &(struct table){.columns = column}, 0, 1, padded, "");
}

static void append_widening(GString *sql, const struct table *table, const struct column_change *change,
                            const char *declared)
{
    const struct column *is = change->is;
    enum storage affinity = sqlite_affinity_of(declared);
    bool retypes = sqlite_storage_of(is) == STORE_TEXT ? affinity != STORE_TEXT : !sqlite_holds_exactly(is, declared);
    if (retypes)
        append_retyping(sql, table, change);
    bool has_text =
        sqlite_storage_of(is) == STORE_TEXT || sqlite_storage_of(is) == STORE_EITHER || affinity == STORE_TEXT;
    if (has_text && is->scale > 0 && (retypes || is->scale > change->was->scale))
        append_padding(sql, table, is);
}

static char *literal_of(const struct column *column, const struct value *value, const char *declared)
{
    enum storage storage = sqlite_storage_of(column);
    bool is_number = storage == STORE_EITHER ? sqlite_fits_a_number(column, value->number) : storage <= STORE_REAL;
    if (declared != NULL && sqlite_affinity_of(declared) == STORE_TEXT)
        is_number = false;
    return g_string_free(sql_literal(column, value, storage == STORE_BLOB ? "X'" : is_number ? "" : "'"), FALSE);
}

/* `declared` is NULL if the table lacks the column. True if it adds it. */
static bool append_column(GString *sql, const struct alteration *request, const struct column_change *change,
                          const char *declared)
{
    g_autofree char *backfill = change->backfill != NULL ? literal_of(change->is, change->backfill, declared) : NULL;
    if (declared == NULL) {
        if ((change->fate & COLUMN_ADDED) != 0)
            append_addition(sql, request->table, change->is->name, change->is,
                            backfill != NULL && !change->backfill->is_null ? backfill : NULL);
        return (change->fate & COLUMN_ADDED) != 0;
    }
    if ((change->fate & COLUMN_WIDENED) != 0 && change->is->type == COLUMN_NUMBER)
        append_widening(sql, request->table, change, declared);
    sql_append_fill(sql, request, change, backfill);
    return false;
}

static void append_remaking(GString *sql, const struct table *table)
{
    g_string_append(sql, "DROP TABLE ");
    sql_append_name(sql, table->name);
    g_string_append(sql, ";\n");
    sql_append_create(sql, table, sqlite_append_type);
    g_string_append(sql, ";\n");
}

void sqlite_append_alter(GString *sql, const struct alteration *request)
{
    const struct layout_change *change = request->change;
    for (const struct column_change *each = change->columns; each < change->columns + change->column_count; each++) {
        g_autoptr(GString) declared = g_string_new(NULL);
        if (each->was != NULL)
            sqlite_append_type(declared, each->was, false);
        append_column(sql, request, each, each->was != NULL ? declared->str : NULL);
    }
}

/* Around statements that would lose them with the table, or that they would prevent. */
static bool set_aside_indexes_and_triggers(sqlite3 *db, GString *sql, const struct table *table, struct error *err)
{
    g_autoptr(sqlite3_stmt) select =
        sqlite_file_prepare(db,
                            "SELECT sql, printf('DROP %s \"%w\";', type, name) FROM sqlite_schema "
                            "WHERE tbl_name = ?1 COLLATE NOCASE AND type != 'table' AND sql NOT NULL",
                            err);
    if (select == NULL)
        return false;
    sqlite3_bind_text(select, 1, table->name, -1, SQLITE_STATIC);
    int status;
    while ((status = sqlite3_step(select)) == SQLITE_ROW) {
        g_string_prepend(sql, (const char *)sqlite3_column_text(select, 1));
        g_string_append_printf(sql, "%s\n;\n", (const char *)sqlite3_column_text(select, 0));
    }
    return status == SQLITE_DONE || sqlite_file_fail(db, "read", err);
}

static bool find_rows(sqlite3 *db, struct alteration *request, struct error *err)
{
    g_autoptr(GString) sql = sql_any_row(request->table);
    g_autoptr(sqlite3_stmt) select = sqlite_file_prepare(db, sql->str, err);
    if (select == NULL)
        return false;
    int status = sqlite3_step(select);
    request->added_to_rows = status == SQLITE_ROW;
    return status == SQLITE_ROW || status == SQLITE_DONE || sqlite_file_fail(db, "read", err);
}

bool sqlite_alter(struct target *base, struct alteration *request, struct error *err)
{
    sqlite3 *db = sqlite_target_database(base);
    const struct layout_change *change = request->change;
    const char *name = request->table->name;
    g_autoptr(GString) sql = g_string_new(NULL);
    if (sqlite_declared_type(db, name, NULL) == NULL)
        return true;
    bool adds = false;
    for (size_t i = 0; change->unsafe == NULL && i < change->column_count; i++)
        adds |= append_column(sql, request, &change->columns[i],
                              sqlite_declared_type(db, name, change->columns[i].is->name));
    if (change->unsafe != NULL)
        append_remaking(sql, request->table);
    bool replaces = change->unsafe != NULL || strstr(sql->str, SPARE_COLUMN) != NULL;
    if ((replaces && !set_aside_indexes_and_triggers(db, sql, request->table, err)) ||
        (adds && !find_rows(db, request, err)))
        return false;
    return sqlite_file_execute(db, sql->str, err) || (err->kind != ERROR_OUTAGE && error_set_hint(err, SQL_ALTER_HINT));
}
