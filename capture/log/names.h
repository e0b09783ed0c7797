/* The blank-padded EBCDIC names in log records. */
#pragma once
#include "base/bytes.h"

/* Writes the name as ASCII without its padding, with '?' for anything unprintable, and a NUL after it. `out` has room
 * for length + 1. Returns the place of the NUL. */
char *name_copy(char *out, const uint8_t *name, size_t length);

struct name_text {
    char text[9];
};

/* A name of up to 8 bytes. `name_format(...).text` lasts to the end of its statement. */
struct name_text name_format(const uint8_t *name, size_t length);

/* The character of one EBCDIC byte, or '?'. */
char name_character(uint8_t byte);
