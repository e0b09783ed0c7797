#include "jobs/stats/store.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "queue/sqlite_file.h"

#define APPLICATION_ID 0x49577374 /* "IWst" */
#define FORMAT 1

/* In the order of enum measure, and then the total delay. */
#define MEASURE_COLUMNS                                                                                                \
    "inserts, updates, deletes, bytes, commits, rollbacks, exceptions, largest_uow, delay_max_ms, delayed, "           \
    "delay_sum_ms"

#define SUMS                                                                                                           \
    "mapping, sum(inserts) AS inserts, sum(updates) AS updates, sum(deletes) AS deletes, sum(bytes) AS bytes, "        \
    "sum(commits) AS commits, sum(rollbacks) AS rollbacks, sum(exceptions) AS exceptions, "                            \
    "max(largest_uow) AS largest_uow, round(sum(delay_sum_ms) / sum(delayed) / 1000, 3) AS delay_avg_seconds, "        \
    "iif(sum(delayed) > 0, max(delay_max_ms) / 1000.0, NULL) AS delay_max_seconds"

static const char *const schema =
    "CREATE TABLE counts (kind TEXT NOT NULL, cycle TEXT NOT NULL, start INTEGER NOT NULL, mapping TEXT NOT NULL,"
    " period TEXT NOT NULL, inserts INTEGER, updates INTEGER, deletes INTEGER, bytes INTEGER, commits INTEGER,"
    " rollbacks INTEGER, exceptions INTEGER, largest_uow INTEGER, delay_max_ms INTEGER, delayed INTEGER,"
    " delay_sum_ms REAL, PRIMARY KEY (kind, cycle, start, mapping)) WITHOUT ROWID;"
    "CREATE TABLE gaps (noticed TEXT, topic TEXT, partition INTEGER, first INTEGER, last INTEGER);"
    "CREATE TABLE aged (kind TEXT PRIMARY KEY, through TEXT NOT NULL);"
    "CREATE TABLE state (json TEXT NOT NULL);"
    "CREATE TABLE carried (key BLOB NOT NULL, event BLOB NOT NULL);"
    "CREATE TABLE counted_exceptions (id BLOB PRIMARY KEY) WITHOUT ROWID;"
    "PRAGMA application_id = " G_STRINGIFY(APPLICATION_ID) "; PRAGMA user_version = " G_STRINGIFY(FORMAT);

static const char *const kind_names[CYCLE_KINDS] = {"DETAIL", "DAYS", "WTD", "MTD"};

static const struct view {
    const char *name;
    enum cycle_kind kind;
    const char *labels, *groups;
} views[VIEWS] = {
    {"details", CYCLE_DETAIL, "CAST(cycle AS INTEGER) AS cycle, period AS hour, start", "counts.cycle, start"},
    {"hours", CYCLE_DAY, "period AS hour, start", "cycle, start"},
    {"days", CYCLE_DAY, "cycle AS day", "cycle"},
    {"weeks", CYCLE_WEEK, "cycle AS week", "cycle"},
    {"months", CYCLE_MONTH, "cycle AS month", "cycle"},
};

enum statement { FIND_ROW, PUT_ROW, FIND_EXCEPTION, PUT_EXCEPTION, PUT_CARRIED, STATEMENTS };

static const char *const statement_texts[STATEMENTS] = {
    [FIND_ROW] = "SELECT " MEASURE_COLUMNS " FROM counts WHERE kind = ? AND cycle = ? AND start = ? AND mapping = ?",
    [PUT_ROW] = "REPLACE INTO counts (kind, cycle, start, mapping, period, " MEASURE_COLUMNS ")"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [FIND_EXCEPTION] = "SELECT 1 FROM counted_exceptions WHERE id = ?",
    [PUT_EXCEPTION] = "INSERT INTO counted_exceptions VALUES (?)",
    [PUT_CARRIED] = "INSERT INTO carried VALUES (?, ?)",
};

struct stats_store {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    json_t *state;
};

static json_t *column_to_json(sqlite3_stmt *statement, int column)
{
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT:
        return json_real(sqlite3_column_double(statement, column));
    case SQLITE_NULL:
        return json_null();
    default:
        return json_of_text(bytes_of_text((const char *)sqlite3_column_text(statement, column)));
    }
}

/* `format` is for sqlite3_mprintf, whose %Q quotes a text. */
static json_t *query(stats_store *store, struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    g_autoptr(sqlite3_stmt) statement = sqlite_file_prepare(store->db, sql, err);
    sqlite3_free(sql);
    if (statement == NULL)
        return NULL;
    g_autoptr(json_t) rows = json_array();
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *row = json_object();
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            json_object_set_new(row, sqlite3_column_name(statement, i), column_to_json(statement, i));
        json_array_append_new(rows, row);
    }
    return code == SQLITE_DONE || sqlite_file_fail(store->db, "use", err) ? g_steal_pointer(&rows) : NULL;
}

static bool succeeded(json_t *rows)
{
    json_decref(rows);
    return rows != NULL;
}

static bool create_schema(stats_store *store, struct error *err)
{
    bool created = sqlite_file_execute(store->db, schema, err);
    for (const struct view *view = views; created && view < views + VIEWS; view++)
        created = succeeded(query(store, err,
                                  "CREATE VIEW %s AS SELECT %s, " SUMS " FROM counts"
                                  " WHERE kind = %Q AND mapping <> '" ALL_MAPPINGS "' GROUP BY %s, mapping",
                                  view->name, view->labels, kind_names[view->kind], view->groups));
    return created;
}

static bool connect_to(stats_store *store, const char *path, bool writes, struct error *err)
{
    sqlite3_close(store->db);
    if (sqlite3_open_v2(path, &store->db, SQLITE_OPEN_READWRITE | (writes ? SQLITE_OPEN_CREATE : 0), NULL) != SQLITE_OK)
        return error_set(err, ERROR_FAILED, "could not open \"%s\": %s", path,
                         g_strerror(sqlite3_system_errno(store->db)));
    sqlite3_busy_timeout(store->db, 60000);
    /* One transaction for the store's life gives a reader one state of the file. */
    return sqlite_file_execute(store->db, writes ? "BEGIN IMMEDIATE" : "BEGIN", err);
}

static bool check_format(stats_store *store, const char *path, bool *is_empty, struct error *err)
{
    g_autoptr(json_t) found = query(store, err,
                                    "SELECT (SELECT count(*) FROM sqlite_master) AS tables, *"
                                    " FROM pragma_application_id, pragma_user_version");
    if (found == NULL && sqlite3_errcode(store->db) != SQLITE_NOTADB)
        return false;
    const json_t *file = json_array_get(found, 0);
    int64_t format = json_member_integer(file, "user_version");
    *is_empty = file != NULL && json_member_integer(file, "tables") == 0;
    if (!*is_empty && json_member_integer(file, "application_id") != APPLICATION_ID) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not a statistics file", path);
        return error_set_hint(err, "Give \"stats.file\" a path of its own.");
    }
    if (*is_empty || format == FORMAT)
        return true;
    error_set(err, ERROR_CONFIG, "the statistics file \"%s\" has format %" PRId64 ", and this ironwake reads format %d",
              path, format, FORMAT);
    return error_set_hint(err, "Use the version of ironwake that wrote it.");
}

static bool load_state(stats_store *store, const char *path, struct error *err)
{
    g_autoptr(json_t) rows = query(store, err, "SELECT json FROM state");
    if (rows == NULL)
        return false;
    const char *text = json_array_size(rows) > 0 ? json_member_text(json_array_get(rows, 0), "json") : "{}";
    store->state = json_from_bytes(bytes_of_text(text));
    return json_is_object(store->state) ||
           error_set(err, ERROR_DAMAGED, "the table \"state\" of \"%s\" is damaged", path);
}

stats_store *store_open(const char *path, bool writes, struct error *err)
{
    g_autoptr(stats_store) store = g_new0(stats_store, 1);
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    bool is_empty = !writes && access(absolute, F_OK) != 0 && errno == ENOENT;
    if (!is_empty && (!connect_to(store, absolute, writes, err) || !check_format(store, path, &is_empty, err)))
        return NULL;
    if (is_empty && ((!writes && !connect_to(store, ":memory:", true, err)) || !create_schema(store, err)))
        return NULL;
    for (size_t i = 0; i < STATEMENTS; i++) {
        store->statements[i] = sqlite_file_prepare(store->db, statement_texts[i], err);
        if (store->statements[i] == NULL)
            return NULL;
    }
    return load_state(store, path, err) ? g_steal_pointer(&store) : NULL;
}

void store_close(stats_store *store)
{
    if (store == NULL)
        return;
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->db);
    json_decref(store->state);
    g_free(store);
}

const json_t *store_state(const stats_store *store)
{
    return store->state;
}

static struct bytes column_bytes(sqlite3_stmt *statement, int column)
{
    const uint8_t *data = sqlite3_column_blob(statement, column);
    return (struct bytes){data, (size_t)sqlite3_column_bytes(statement, column)};
}

bool store_visit_carried(stats_store *store, sorted_visitor visit, void *context, struct error *err)
{
    g_autoptr(sqlite3_stmt) rows = sqlite_file_prepare(store->db, "SELECT key, event FROM carried ORDER BY rowid", err);
    if (rows == NULL)
        return false;
    int code;
    while ((code = sqlite3_step(rows)) == SQLITE_ROW) {
        if (!visit(context, (struct sorted_record){column_bytes(rows, 0), column_bytes(rows, 1)}, err))
            return false;
    }
    return code == SQLITE_DONE || sqlite_file_fail(store->db, "read", err);
}

static sqlite3_stmt *with_bytes(sqlite3_stmt *statement, int place, struct bytes value)
{
    sqlite3_bind_blob(statement, place, value.data, (int)value.length, SQLITE_STATIC);
    return statement;
}

static sqlite3_stmt *with_key(sqlite3_stmt *statement, const struct cycle_row *row)
{
    sqlite3_bind_text(statement, 1, kind_names[row->kind], -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, row->slot.cycle, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 3, row->slot.start);
    sqlite3_bind_text(statement, 4, row->mapping, -1, SQLITE_STATIC);
    return statement;
}

static bool reset(stats_store *store, sqlite3_stmt *statement, struct error *err)
{
    return sqlite3_reset(statement) == SQLITE_OK || sqlite_file_fail(store->db, "use", err);
}

static bool execute(stats_store *store, sqlite3_stmt *statement, struct error *err)
{
    sqlite3_step(statement);
    return reset(store, statement, err);
}

bool store_has_exception(stats_store *store, struct bytes id, bool *has, struct error *err)
{
    sqlite3_stmt *find = with_bytes(store->statements[FIND_EXCEPTION], 1, id);
    *has = sqlite3_step(find) == SQLITE_ROW;
    return reset(store, find, err);
}

bool store_add_stored(stats_store *store, struct cycle_row *row, struct error *err)
{
    sqlite3_stmt *find = with_key(store->statements[FIND_ROW], row);
    if (sqlite3_step(find) == SQLITE_ROW) {
        struct counts stored = {.total_delay = sqlite3_column_double(find, MEASURES)};
        for (int i = 0; i < MEASURES; i++)
            stored.of[i] = sqlite3_column_int64(find, i);
        counts_add(&row->counts, &stored);
    }
    return reset(store, find, err);
}

bool store_drop_carried(stats_store *store, struct error *err)
{
    return sqlite_file_execute(store->db, "DELETE FROM carried", err);
}

bool store_put_carried(stats_store *store, struct sorted_record event, struct error *err)
{
    return execute(store, with_bytes(with_bytes(store->statements[PUT_CARRIED], 1, event.key), 2, event.payload), err);
}

bool store_put_exception(stats_store *store, struct bytes id, struct error *err)
{
    return execute(store, with_bytes(store->statements[PUT_EXCEPTION], 1, id), err);
}

bool store_put_row(stats_store *store, const struct cycle_row *row, struct error *err)
{
    sqlite3_stmt *put = with_key(store->statements[PUT_ROW], row);
    sqlite3_bind_text(put, 5, row->slot.period, -1, SQLITE_STATIC);
    for (int i = 0; i < MEASURES; i++)
        sqlite3_bind_int64(put, 6 + i, row->counts.of[i]);
    sqlite3_bind_double(put, 6 + MEASURES, row->counts.total_delay);
    return execute(store, put, err);
}

bool store_put_gap(stats_store *store, const json_t *gap, struct error *err)
{
    return succeeded(query(store, err, "INSERT INTO gaps VALUES (%Q, %Q, %lld, %lld, %lld)",
                           json_member_text(gap, "noticed"), json_member_text(gap, "topic"),
                           (long long)json_member_integer(gap, "partition"),
                           (long long)json_member_integer(gap, "first"), (long long)json_member_integer(gap, "last")));
}

#define NEWEST_CYCLES "SELECT DISTINCT cycle FROM counts WHERE kind = %Q ORDER BY cycle DESC"

bool store_age(stats_store *store, enum cycle_kind kind, int keep, struct error *err)
{
    const char *name = kind_names[kind];
    return succeeded(query(store, err,
                           "INSERT INTO aged SELECT %Q, cycle FROM (" NEWEST_CYCLES " LIMIT 1 OFFSET %d) WHERE true"
                           " ON CONFLICT (kind) DO UPDATE SET through = max(through, excluded.through)",
                           name, name, keep)) &&
           succeeded(query(store, err,
                           "DELETE FROM counts WHERE kind = %Q AND cycle <= (SELECT through FROM aged WHERE kind = %Q)",
                           name, name));
}

bool store_commit(stats_store *store, const json_t *state, struct error *err)
{
    g_autofree char *text = json_to_text(state);
    return succeeded(query(store, err, "REPLACE INTO state (rowid, json) VALUES (1, %Q)", text)) &&
           sqlite_file_execute(store->db, "COMMIT", err);
}

json_t *store_rows(stats_store *store, enum stats_view view, int cycles, struct error *err)
{
    const struct view *shown = &views[view];
    const char *kind = kind_names[shown->kind];
    return query(store, err,
                 "SELECT %s, " SUMS " FROM counts WHERE kind = %Q AND counts.cycle IN (" NEWEST_CYCLES " LIMIT %d)"
                 " GROUP BY %s, mapping ORDER BY %s, mapping = '" ALL_MAPPINGS "', mapping",
                 shown->labels, kind, kind, cycles, shown->groups, shown->groups);
}

json_t *store_gaps(stats_store *store, struct error *err)
{
    return query(store, err, "SELECT * FROM gaps ORDER BY rowid DESC");
}
