/* How a column's values are kept in SQLite. */
#pragma once
#include "apply/targets/target.h"

/* A double holds any decimal of 15 digits. */
#define MOST_REAL_DIGITS 15

/* How a value is handed over, and what SQLite calls a column's affinity. */
enum storage {
    STORE_INTEGER,
    STORE_REAL,
    STORE_TEXT,
    STORE_BLOB,
    STORE_EITHER,  /* a number, or text for a value that has too many digits; its column has no declared type */
    STORE_NUMERIC, /* the same, in a column that would make a number of the text */
};

enum storage sqlite_storage_of(const struct column *column);
void sqlite_append_type(GString *sql, const struct column *column, bool in_key);
enum storage sqlite_affinity_of(const char *declared);
bool sqlite_holds_exactly(const struct column *column, const char *declared);
/* For STORE_EITHER. */
bool sqlite_fits_a_number(const struct column *column, int128 number);

/* The column's declared type, which lasts until the next call to SQLite; NULL if the table has no such column. */
const char *sqlite_declared_type(struct sqlite3 *db, const char *table, const char *column);

bool sqlite_alter(struct target *base, struct alteration *request, struct error *err);
