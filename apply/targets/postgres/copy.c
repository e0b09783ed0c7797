/* Inserting many rows with binary COPY, which spares the server the arrays and lets it fill a page at a time. */
#include "apply/targets/postgres/postgres.h"

#include "apply/targets/sql.h"

#define SEND_BYTES ((size_t)128 * 1024)

static bool send_data(struct postgres_target *postgres, struct buffer *data)
{
    bool sent = PQputCopyData(postgres->connection, (const char *)data->data, (int)data->length) == 1;
    data->length = 0;
    return sent;
}

static bool send_all(struct postgres_target *postgres, const struct step *step, const struct binding *binding)
{
    /* The signature, no flags and no extension. */
    static const uint8_t header[19] = {'P', 'G', 'C', 'O', 'P', 'Y', '\n', 0xFF, '\r', '\n'};
    g_auto(buffer) data = {0};
    buffer_append(&data, header, sizeof header);
    for (size_t i = 0; i < step->row_count; i++) {
        __builtin_prefetch(step->rows[MIN(i + 4, step->row_count - 1)]);
        wire_put_copy_row(&data, step->table, binding->types, step->rows[i]);
        if (data.length >= SEND_BYTES && !send_data(postgres, &data))
            return false;
    }
    write_be16(buffer_extend(&data, 2), UINT16_MAX);
    return send_data(postgres, &data) && PQputCopyEnd(postgres->connection, NULL) == 1;
}

bool postgres_copy(struct postgres_target *postgres, struct step *step, struct error *err)
{
    g_autoptr(GString) sql = g_string_new("COPY ");
    sql_append_name(sql, step->table->name);
    g_string_append(sql, " (");
    sql_append_each(sql, step->table, 0, step->table->column_count, "@", ", ");
    g_string_append(sql, ") FROM STDIN (FORMAT binary)");
    g_autoptr(PGresult) ready = PQexec(postgres->connection, sql->str);
    if (PQresultStatus(ready) != PGRES_COPY_IN)
        return postgres_fail(postgres, ready, err);
    /* If sending fails, the result says why. */
    send_all(postgres, step, g_hash_table_lookup(postgres->bindings, step->table));
    g_autoptr(PGresult) result = postgres_receive(postgres, err);
    step->affected = result != NULL ? g_ascii_strtoll(PQcmdTuples(result), NULL, 10) : 0;
    return result != NULL;
}
