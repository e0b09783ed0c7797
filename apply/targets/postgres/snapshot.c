/* Whole PostgreSQL tables, through COPY. Values come as text, so that one which fits no field fails no cast. */
#include "apply/targets/snapshot.h"

#include "apply/targets/postgres/postgres.h"
#include "apply/targets/sql.h"

#define COPY_HEADER 19
#define COPY_END 0xFFFF

static bool begin(struct target *base, struct error *err)
{
    g_autoptr(PGresult) result = postgres_query((struct postgres_target *)base,
                                                "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_seqscan = on; "
                                                "SET LOCAL idle_in_transaction_session_timeout = 0",
                                                NULL, err);
    return result != NULL;
}

/* A message has one row: its count of fields, and then they, laid out as cells. */
static bool take_row(const struct table *table, const uint8_t *at, struct buffer *row)
{
    if (read_be16(at) == COPY_END)
        return false;
    row->length = 0;
    at += 2;
    for (size_t i = 0; i < table->column_count; at += cell_size(at), i++) {
        if (read_be32(at) == NULL_CELL)
            row_put_null(row);
        else
            row_put_printed(row, &table->columns[i], (struct bytes){at + CELL_HEADER, read_be32(at)});
    }
    return true;
}

static bool receive_rows(struct postgres_target *postgres, const struct table *table, snapshot_visitor visit,
                         void *context, struct error *err)
{
    g_auto(buffer) row = {0};
    char *message = NULL;
    for (size_t skip = COPY_HEADER; PQgetCopyData(postgres->connection, &message, 0) > 0; skip = 0) {
        bool has_row = take_row(table, (const uint8_t *)message + skip, &row);
        PQfreemem(message);
        if (has_row && !visit(context, buffer_bytes(&row), err))
            return false;
    }
    g_autoptr(PGresult) result = PQgetResult(postgres->connection);
    PQclear(PQgetResult(postgres->connection));
    return PQresultStatus(result) == PGRES_COMMAND_OK || postgres_fail(postgres, result, err);
}

static bool scan(struct target *base, const struct table *table, snapshot_visitor visit, void *context,
                 struct error *err)
{
    struct postgres_target *postgres = (struct postgres_target *)base;
    g_autoptr(GString) sql = g_string_new("COPY (SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        g_string_append(sql, i > 0 ? ", " : "");
        sql_append_each(sql, table, i, i + 1, table->columns[i].type == COLUMN_BYTES ? "@::bytea" : "@::text", "");
    }
    g_string_append(sql, " FROM ");
    sql_append_name(sql, table->name);
    g_string_append(sql, ") TO STDOUT (FORMAT binary)");
    g_autoptr(PGresult) started = PQexec(postgres->connection, sql->str);
    return PQresultStatus(started) == PGRES_COPY_OUT ? receive_rows(postgres, table, visit, context, err)
                                                     : postgres_fail(postgres, started, err);
}

/* The cast of a column that is sent as text and may not come back the same; else NULL. */
static const char *respelling(const struct postgres_target *postgres, const struct table *table, size_t column)
{
    const char *cast = ((const struct binding *)g_hash_table_lookup(postgres->bindings, table))->casts[column];
    bool is_text = wire_type_of(&table->columns[column]).element == OID_TEXT;
    return is_text && *cast != '\0' && strcmp(cast, "::character varying") != 0 ? cast : NULL;
}

static bool respells(struct target *base, const struct table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (respelling((struct postgres_target *)base, table, i) != NULL)
            return true;
    }
    return false;
}

static PGresult *cast_arrays(struct postgres_target *postgres, const struct table *table, const struct buffer *arrays)
{
    g_autoptr(GString) sql = g_string_new("SELECT ");
    g_autofree const char **values = g_new(const char *, table->column_count);
    g_autofree int *lengths = g_new(int, table->column_count);
    g_autofree int *binary = g_new(int, table->column_count);
    int count = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const char *cast = respelling(postgres, table, i);
        if (cast == NULL)
            continue;
        g_string_append_printf(sql, "%sunnest($%d::text[])%s::text", count > 0 ? ", " : "", count + 1, cast);
        values[count] = (const char *)arrays[i].data;
        lengths[count] = (int)arrays[i].length;
        binary[count++] = 1;
    }
    return PQexecParams(postgres->connection, sql->str, count, NULL, values, lengths, binary, 1);
}

static void put_respelled(const struct postgres_target *postgres, const struct table *table, const uint8_t *cell,
                          const PGresult *result, int row, struct buffer *out)
{
    int place = 0;
    for (size_t i = 0; i < table->column_count; cell += cell_size(cell), i++) {
        bool is_cast = respelling(postgres, table, i) != NULL;
        if (is_cast && !PQgetisnull(result, row, place))
            row_put_bytes(out, (struct bytes){(const uint8_t *)PQgetvalue(result, row, place),
                                              (size_t)PQgetlength(result, row, place)});
        else
            buffer_append(out, cell, cell_size(cell));
        place += is_cast;
    }
}

static bool respell(struct target *base, const struct table *table, const uint8_t *const *rows, size_t count,
                    struct buffer *out, struct error *err)
{
    struct postgres_target *postgres = (struct postgres_target *)base;
    g_array_set_size(postgres->arrays, MAX(postgres->arrays->len, (guint)table->column_count));
    struct buffer *arrays = &g_array_index(postgres->arrays, struct buffer, 0);
    for (size_t done = 0, most = count; done < count;) {
        size_t taken = wire_put_arrays(arrays, table, table->column_count, rows + done, MIN(most, count - done));
        g_autoptr(PGresult) result = cast_arrays(postgres, table, arrays);
        if (PQresultStatus(result) == PGRES_TUPLES_OK) {
            for (size_t i = 0; i < taken; i++)
                put_respelled(postgres, table, rows[done++], result, (int)i, out);
            most = 2 * taken;
        } else if (!postgres_fail(postgres, result, err) && err->kind != ERROR_DATA) {
            return false;
        } else if (taken > 1) {
            most = taken / 2;
        } else {
            buffer_append(out, rows[done], cells_size(rows[done], table->column_count));
            done++;
        }
    }
    return true;
}

const struct snapshot_ops postgres_snapshot_ops = {begin, scan, respells, respell};
