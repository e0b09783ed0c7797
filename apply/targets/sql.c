#include "apply/targets/sql.h"

void sql_append_name(GString *sql, const char *name)
{
    g_string_append_c(sql, '"');
    for (; *name != '\0'; name++) {
        if (*name == '"')
            g_string_append_c(sql, '"');
        g_string_append_c(sql, *name);
    }
    g_string_append_c(sql, '"');
}

void sql_append_each(GString *sql, const struct table *table, size_t first, size_t end, const char *pattern,
                     const char *separator)
{
    for (size_t i = first; i < end; i++) {
        g_string_append(sql, i > first ? separator : "");
        for (const char *at = pattern; *at != '\0'; at++) {
            if (*at == '@')
                sql_append_name(sql, table->columns[i].name);
            else if (*at == '#')
                g_string_append_printf(sql, "%zu", i + 1);
            else
                g_string_append_c(sql, *at);
        }
    }
}

void sql_append_create(GString *sql, const struct table *table, sql_type_writer append_type)
{
    g_string_append(sql, "CREATE TABLE IF NOT EXISTS ");
    sql_append_name(sql, table->name);
    g_string_append(sql, " (");
    for (size_t place = 0; place < table->column_count; place++) {
        size_t i = table->declared != NULL ? table->declared[place] : place;
        sql_append_name(sql, table->columns[i].name);
        g_string_append_c(sql, ' ');
        append_type(sql, &table->columns[i], i < table->key_count);
        g_string_append(sql, i < table->key_count ? " NOT NULL, " : ", ");
    }
    g_string_append(sql, "PRIMARY KEY (");
    sql_append_each(sql, table, 0, table->key_count, "@", ", ");
    g_string_append(sql, "))");
}

bool sql_refuse_column(const struct table *table, const struct column *column, const char *found,
                       sql_type_writer append_type, struct error *err)
{
    g_autoptr(GString) wanted = g_string_new(NULL);
    append_type(wanted, column, false);
    if (wanted->len == 0)
        g_string_append(wanted, "text");
    if (found == NULL) {
        error_set(err, ERROR_CONFIG, "table \"%s\" has no column \"%s\"", table->name, column->name);
        return error_set_hint(
            err,
            "Add it as %s, or leave the field out of the mapping's \"columns\". If the copybook has gained it, put the "
            "old one back and add a version under \"layouts\", or run \"ironwake layout accept\".",
            wanted->str);
    }
    error_set(err, ERROR_CONFIG, "column \"%s\" of table \"%s\" is %s, which would alter the field's values",
              column->name, table->name, found);
    return error_set_hint(err, "Change its type to %s.", wanted->str);
}

void sql_start_alter(GString *sql, const struct table *table, const char *verb, const char *column)
{
    g_string_append(sql, "ALTER TABLE ");
    sql_append_name(sql, table->name);
    g_string_append_printf(sql, " %s COLUMN ", verb);
    sql_append_name(sql, column);
}

void sql_start_update(GString *sql, const struct table *table, const char *column)
{
    g_string_append(sql, "UPDATE ");
    sql_append_name(sql, table->name);
    g_string_append(sql, " SET ");
    sql_append_name(sql, column);
    g_string_append(sql, " = ");
}

GString *sql_literal(const struct column *column, const struct value *value, const char *opening)
{
    if (value->is_null)
        return g_string_new("NULL");
    g_auto(buffer) shown = {0};
    buffer_reserve(&shown, 1);
    value_format(column, value, &shown);
    GString *text = g_string_new_len((const char *)shown.data, (gssize)shown.length);
    g_string_replace(text, "'", "''", 0);
    return g_string_append(g_string_prepend(text, opening), *opening != '\0' ? "'" : "");
}

/* A column that has come back has the values from before it was dropped. */
void sql_append_fill(GString *sql, const struct alteration *request, const struct column_change *change,
                     const char *backfill)
{
    bool has_returned = (change->fate & COLUMN_RETURNED) != 0;
    if (backfill == NULL || !(has_returned || (request->fills && !change->backfill->is_null)))
        return;
    sql_start_update(sql, request->table, change->is->name);
    g_string_append(sql, backfill);
    sql_append_each(sql, &(struct table){.columns = change->is}, 0, 1, has_returned ? ";\n" : " WHERE @ IS NULL;\n",
                    "");
}

GString *sql_any_row(const struct table *table)
{
    GString *sql = g_string_new("SELECT 1 FROM ");
    sql_append_name(sql, table->name);
    return g_string_append(sql, " LIMIT 1");
}

const char *sql_of_trial(enum trial action)
{
    if (action == TRIAL_BEGIN)
        return "SAVEPOINT trial";
    return action == TRIAL_KEEP ? "RELEASE trial" : "ROLLBACK TO trial; RELEASE trial";
}

bool sql_refuse_cascade(const char *table, const char *referrer, struct error *err)
{
    error_set(err, ERROR_CONFIG,
              "replacing the rows of table \"%s\" would delete or change those of \"%s\", through its foreign key",
              table, referrer);
    return error_set_hint(err, "Drop that key for the load, or make it ON DELETE NO ACTION and deferred.");
}
