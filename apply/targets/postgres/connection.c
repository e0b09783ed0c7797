/* The connection to PostgreSQL, and what its errors mean. */
#include "apply/targets/postgres/postgres.h"

#include "apply/targets/sql.h"

/* A batch joins a few thousand keys to a large table, for which only index probes are quick. A lock is waited for in
 * spells, so that a shutdown is noticed. A load may read the queue for long inside its transaction. A commit must
 * outlast a crash, since spills and work files are deleted on the strength of it. */
static const char session_settings[] =
    "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_seqscan = off; SET enable_bitmapscan = off;"
    "SET jit = off; SET work_mem = '64MB'; SET statement_timeout = 0; SET lock_timeout = '5s';"
    "SET idle_in_transaction_session_timeout = 0; SET default_transaction_isolation = 'read committed';"
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET extra_float_digits = 3; SET client_min_messages = error;"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';"
    "SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) <> '0'";

static enum error_kind kind_of(const char *state)
{
    static const struct {
        const char *prefix;
        enum error_kind kind;
    } kinds[] = {
        {"22", ERROR_DATA},      /* data exception */
        {"23", ERROR_DATA},      /* integrity constraint */
        {"44", ERROR_DATA},      /* a view's check option */
        {"P0", ERROR_DATA},      /* raised by a trigger */
        {"54000", ERROR_DATA},   /* a row or index entry that is too large */
        {"54011", ERROR_CONFIG}, /* too many columns */
        {"42701", ERROR_CONFIG}, /* a column named like a system column, such as xmin */
        {"08", ERROR_OUTAGE},    /* connection */
        {"25006", ERROR_OUTAGE}, /* read-only, as after a failover */
        {"25P03", ERROR_OUTAGE}, /* idle in a transaction for too long */
        {"40", ERROR_OUTAGE},    /* deadlock */
        {"53", ERROR_OUTAGE},    /* full disk, no memory */
        {"55P03", ERROR_OUTAGE}, /* lock */
        {"57", ERROR_OUTAGE},    /* shutdown, cancel */
        {"58", ERROR_OUTAGE},    /* I/O */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_prefix(state, kinds[i].prefix))
            return kinds[i].kind;
    }
    return ERROR_FAILED;
}

static char *connection_error(const PGconn *connection)
{
    const char *text = PQerrorMessage(connection);
    return g_strndup(text, strcspn(text, "\n"));
}

bool postgres_fail(const struct postgres_target *postgres, const PGresult *result, struct error *err)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (state == NULL) {
        g_autofree char *reason = connection_error(postgres->connection);
        return error_set(err, ERROR_OUTAGE, "lost the connection to PostgreSQL: %s", reason);
    }
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    return error_set(err, kind_of(state), "PostgreSQL refused: %s%s%s (SQLSTATE %s)",
                     PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail != NULL ? ". " : "",
                     detail != NULL ? detail : "", state);
}

PGresult *postgres_query(struct postgres_target *postgres, const char *sql, const char *parameter, struct error *err)
{
    g_autoptr(PGresult) result = parameter != NULL
                                     ? PQexecParams(postgres->connection, sql, 1, NULL, &parameter, NULL, NULL, 0)
                                     : PQexec(postgres->connection, sql);
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return g_steal_pointer(&result);
    postgres_fail(postgres, result, err);
    return NULL;
}

static bool execute(struct postgres_target *postgres, const char *sql, struct error *err)
{
    g_autoptr(PGresult) result = postgres_query(postgres, sql, NULL, err);
    return result != NULL;
}

static bool postgres_trial(struct target *base, enum trial action, struct error *err)
{
    return execute((struct postgres_target *)base,
                   action == TRIAL_CHECK ? "SET CONSTRAINTS ALL IMMEDIATE" : sql_of_trial(action), err);
}

static bool postgres_commit(struct target *base, struct error *err)
{
    g_autoptr(PGresult) result = postgres_query((struct postgres_target *)base, "COMMIT", NULL, err);
    /* libpq reports success even where the transaction had failed. */
    return result != NULL && (strcmp(PQcmdStatus(result), "COMMIT") == 0 ||
                              error_set(err, ERROR_FAILED, "PostgreSQL rolled the transaction back"));
}

/* The first half of an advisory lock's key, which shows in pg_locks. */
#define ENGINE_MARK "1769107311"

static bool postgres_enlist(struct target *base, const char *pipeline, struct error *err)
{
    g_autoptr(PGresult) result = postgres_query(
        (struct postgres_target *)base, "SELECT pg_advisory_lock_shared(" ENGINE_MARK ", hashtext($1))", pipeline, err);
    /* A frozen engine must not hold its locks for good. */
    return result != NULL &&
           execute((struct postgres_target *)base, "SET idle_in_transaction_session_timeout = '60s'", err);
}

/* The server has no timeout for a client that froze in the middle of a pipeline or a COPY. */
static void postgres_evict(struct target *base, const char *pipeline)
{
    struct postgres_target *postgres = (struct postgres_target *)base;
    struct error ignored;
    execute(postgres, "ROLLBACK", &ignored);
    PQclear(
        postgres_query(postgres,
                       "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
                       " WHERE locktype = 'advisory' AND classid = " ENGINE_MARK " AND objid = hashtext($1)::oid"
                       " AND datname = current_database() AND backend_xid IS NOT NULL AND wait_event_type = 'Client'"
                       " AND state_change < now() - interval '4s'",
                       pipeline, &ignored));
}

static void postgres_close(struct target *base)
{
    struct postgres_target *postgres = (struct postgres_target *)base;
    PQfinish(postgres->connection);
    g_hash_table_unref(postgres->bindings);
    g_array_unref(postgres->arrays);
    g_free(postgres);
}

/* libpq ends a password at its first @ or /, and would name the rest as a host, a port or a database. */
static bool splits_password(const char *url)
{
    return g_regex_match_simple("^postgresql://[^@/]*[@/][^?]*@", url, G_REGEX_RAW, 0);
}

/* libpq gives a failed connection no SQLSTATE. Trying these again cannot help, and may lock the account. */
static bool is_refusal(const char *reason)
{
    return g_regex_match_simple("authentication failed|no password supplied|pg_hba\\.conf|not permitted to log in|"
                                "certificate|private key|alert unknown ca|does not support SSL",
                                reason, G_REGEX_RAW, 0);
}

static bool connect_to(struct postgres_target *postgres, const char *url, struct error *err)
{
    /* libpq's own complaint would quote the URL, password and all. */
    PQconninfoOption *parsed = splits_password(url) ? NULL : PQconninfoParse(url, NULL);
    if (parsed == NULL) {
        error_set(err, ERROR_CONFIG, "\"target:\" is not a PostgreSQL URL that libpq can read");
        return error_set_hint(err, "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %%XX for any of @ : / ? "
                                   "%% in the password.");
    }
    PQconninfoFree(parsed);
    /* The URL may override what comes before it. */
    const char *const names[] = {
        "fallback_application_name", "connect_timeout", "keepalives_idle", "keepalives_interval",
        "keepalives_count",          "dbname",          "client_encoding", NULL};
    const char *const values[] = {"ironwake", "10", "20", "10", "3", url, "UTF8", NULL};
    postgres->connection = PQconnectdbParams(names, values, 1);
    if (PQstatus(postgres->connection) == CONNECTION_OK)
        return true;
    g_autofree char *reason = connection_error(postgres->connection);
    bool refused = is_refusal(reason);
    error_set(err, refused ? ERROR_FAILED : ERROR_OUTAGE, "could not connect to PostgreSQL: %s", reason);
    return error_set_hint(err, refused ? "Check the user, the password and the certificates in \"target:\"."
                                       : "Check that the server is up, and the \"target:\" setting.");
}

static void clear_array(gpointer array)
{
    buffer_free(array);
}

struct target *postgres_target_open(const char *url, bool writes, struct error *err)
{
    static const struct target_ops ops = {.open_table = postgres_open_table,
                                          .write = postgres_write,
                                          .empty = postgres_empty,
                                          .trial = postgres_trial,
                                          .commit = postgres_commit,
                                          .read = postgres_read,
                                          .close = postgres_close,
                                          .enlist = postgres_enlist,
                                          .evict = postgres_evict,
                                          .alter = postgres_alter};
    struct postgres_target *postgres = g_new0(struct postgres_target, 1);
    g_autoptr(target) handle = &postgres->base;
    postgres->base.ops = &ops;
    postgres->bindings = g_hash_table_new_full(NULL, NULL, NULL, binding_free);
    postgres->arrays = g_array_new(FALSE, TRUE, sizeof(struct buffer));
    g_array_set_clear_func(postgres->arrays, clear_array);
    bool ready = connect_to(postgres, url, err) && execute(postgres, session_settings, err) &&
                 (writes || execute(postgres, "SET default_transaction_read_only = on", err));
    return ready ? g_steal_pointer(&handle) : NULL;
}
