/* A durable SQLite file that several processes share. The local queue and the SQLite target are each one. */
#pragma once
#include <sqlite3.h>

#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* As a path: a private database, which spills to a file that no one else sees and that goes with the process. */
#define SQLITE_TEMPORARY ""

/* Unless it `writes`, it changes nothing, and a missing file reads as an empty database. */
sqlite3 *sqlite_file_open(const char *path, bool writes, struct error *err);

/* Turns the connection's last failure into `err`, as "could not ACTION ...". Returns false. */
bool sqlite_file_fail(sqlite3 *db, const char *action, struct error *err);

bool sqlite_file_execute(sqlite3 *db, const char *sql, struct error *err);
sqlite3_stmt *sqlite_file_prepare(sqlite3 *db, const char *sql, struct error *err);
/* Harmless when no transaction is open. */
void sqlite_file_rollback(sqlite3 *db);
