/* Whole SQLite tables. Any column may hold a value of any storage class. */
#include <math.h>

#include "apply/targets/snapshot.h"
#include "apply/targets/sql.h"
#include "queue/sqlite_file.h"

static bool begin(struct target *handle, struct error *err)
{
    return sqlite_file_execute(sqlite_target_database(handle), "BEGIN; SELECT count(*) FROM sqlite_master", err);
}

/* A decimal of up to 15 digits was stored as the double nearest to it. Any other double keeps all its digits. */
static void put_real(struct buffer *row, const struct column *column, double real)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (column->type == COLUMN_NUMBER && column->precision <= DBL_DIG) {
        double power = pow(10, column->scale), scaled = round(real * power);
        if (fabs(scaled) < 1e15 && scaled / power == real) {
            row_put_integer(row, (int64_t)scaled);
            return;
        }
    }
    if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.15g", real), NULL) != real)
        g_ascii_dtostr(text, sizeof text, real);
    row_put_printed(row, column, bytes_of_text(text));
}

static void put_cell(struct buffer *row, sqlite3_stmt *select, int place, const struct column *column)
{
    int type = sqlite3_column_type(select, place);
    if (type == SQLITE_NULL) {
        row_put_null(row);
    } else if (type == SQLITE_INTEGER && column_is_integer(column)) {
        row_put_integer(row, sqlite3_column_int64(select, place));
    } else if (type == SQLITE_FLOAT) {
        put_real(row, column, sqlite3_column_double(select, place));
    } else {
        const uint8_t *data = sqlite3_column_blob(select, place);
        row_put_printed(row, column, (struct bytes){data, (size_t)sqlite3_column_bytes(select, place)});
    }
}

static bool scan(struct target *handle, const struct table *table, snapshot_visitor visit, void *context,
                 struct error *err)
{
    sqlite3 *db = sqlite_target_database(handle);
    g_autoptr(GString) sql = g_string_new("SELECT ");
    sql_append_each(sql, table, 0, table->column_count, "@", ", ");
    g_string_append(sql, " FROM ");
    sql_append_name(sql, table->name);
    g_autoptr(sqlite3_stmt) select = sqlite_file_prepare(db, sql->str, err);
    g_auto(buffer) row = {0};
    for (int status; select != NULL;) {
        if ((status = sqlite3_step(select)) != SQLITE_ROW)
            return status == SQLITE_DONE || sqlite_file_fail(db, "read", err);
        row.length = 0;
        for (size_t i = 0; i < table->column_count; i++)
            put_cell(&row, select, (int)i, &table->columns[i]);
        if (!visit(context, buffer_bytes(&row), err))
            break;
    }
    return false;
}

const struct snapshot_ops sqlite_snapshot_ops = {.begin = begin, .scan = scan};
