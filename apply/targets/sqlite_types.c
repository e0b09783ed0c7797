#include "apply/targets/sqlite_types.h"

#include <sqlite3.h>

static int most_digits(const struct column *column)
{
    return column->scale == 0 ? MOST_INTEGER_DIGITS : MOST_REAL_DIGITS;
}

enum storage sqlite_storage_of(const struct column *column)
{
    if (column->usual_digits > 0 && column->usual_digits <= most_digits(column) &&
        column->precision > most_digits(column))
        return STORE_EITHER;
    if (column_is_integer(column))
        return STORE_INTEGER;
    if (column->type == COLUMN_FLOAT || (column->type == COLUMN_NUMBER && column->precision <= MOST_REAL_DIGITS))
        return STORE_REAL;
    return column->type == COLUMN_BYTES ? STORE_BLOB : STORE_TEXT;
}

void sqlite_append_type(GString *sql, const struct column *column, bool in_key)
{
    static const char *const names[] = {"INTEGER", "REAL", "TEXT", "BLOB", ""};
    (void)in_key;
    g_string_append(sql, names[sqlite_storage_of(column)]);
}

/* SQLite's rules, in their order. */
enum storage sqlite_affinity_of(const char *declared)
{
    g_autofree char *type = g_ascii_strup(declared, -1);
    if (strstr(type, "INT") != NULL)
        return STORE_INTEGER;
    if (strstr(type, "CHAR") != NULL || strstr(type, "CLOB") != NULL || strstr(type, "TEXT") != NULL)
        return STORE_TEXT;
    if (strstr(type, "BLOB") != NULL || *type == '\0')
        return STORE_BLOB;
    if (strstr(type, "REAL") != NULL || strstr(type, "FLOA") != NULL || strstr(type, "DOUB") != NULL)
        return STORE_REAL;
    return STORE_NUMERIC;
}

/* A numeric affinity turns whatever looks like a number into one: "0012" into 12, and a long decimal into a double. */
bool sqlite_holds_exactly(const struct column *column, const char *declared)
{
    enum storage affinity = sqlite_affinity_of(declared);
    if (affinity == STORE_TEXT || affinity == STORE_BLOB)
        return true;
    if (column->type == COLUMN_TEXT)
        return g_ascii_strncasecmp(declared, "DATE", 4) == 0 || g_ascii_strncasecmp(declared, "TIME", 4) == 0;
    if (column->type != COLUMN_NUMBER || column->precision <= MOST_REAL_DIGITS)
        return true;
    if (sqlite_storage_of(column) == STORE_EITHER)
        return column->scale > 0 || affinity != STORE_REAL;
    return column_is_integer(column) && affinity != STORE_REAL;
}

/* SQLite's own integers have 64 bits. */
bool sqlite_fits_a_number(const struct column *column, int128 number)
{
    int128 most = column->scale == 0 ? INT64_MAX : INT64_C(999999999999999);
    return number <= most && number >= -most - (column->scale == 0);
}

const char *sqlite_declared_type(sqlite3 *db, const char *table, const char *column)
{
    const char *declared = NULL;
    if (sqlite3_table_column_metadata(db, "main", table, column, &declared, NULL, NULL, NULL, NULL) != SQLITE_OK)
        return NULL;
    return declared != NULL ? declared : "";
}
