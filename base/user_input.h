/* Helpers for what people write: their files, and the names that they misspell. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

/* Appends a file of at most `limit` bytes to `out`. `what` is its kind, such as "DBD". Fails with ERROR_CONFIG. */
bool user_file_read(const char *what, const char *path, size_t limit, struct buffer *out, struct error *err);

/* How many letters must be added, dropped, changed or swapped to turn one name into the other, whatever their case.
 * Only the first 64 bytes of each count. */
int name_distance(const char *a, const char *b);
