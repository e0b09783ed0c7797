/* Data description entries: read one at a time (entry.c), then given their types and places (storage.c). */
#pragma once
#include "schema/cobol/tokens.h"
#include "schema/layout_build.h"

enum usage {
    USAGE_UNSTATED,
    USAGE_DISPLAY,
    USAGE_DISPLAY_1,
    USAGE_NATIONAL,
    USAGE_UTF_8,
    USAGE_BINARY,
    USAGE_BINARY_FITTED, /* COMP-X: as few bytes as hold the digits */
    USAGE_PACKED,
    USAGE_PACKED_UNSIGNED,
    USAGE_FLOAT_4,
    USAGE_FLOAT_8,
    USAGE_ADDRESS_4,
    USAGE_ADDRESS_8,
};

/* An entry as written. Its text lasts as long as the layout. */
struct entry {
    struct position at, picture_at;
    int level;
    const char *name, *picture;
    const char *redefines, *depends_on, *renames, *renames_through; /* names, perhaps qualified */
    enum usage usage;
    size_t occurs_min, occurs_max, byte_length;
    bool unbounded, has_sign_clause, sign_leading, sign_separate, synchronized, blank_when_zero;
};

/* Reads the entry at `*cursor`, and its period. */
bool entry_parse(const struct token **cursor, GStringChunk *strings, struct entry *entry, struct error *err);

/* Gives each item of `record` its type, offset and length. `entries` has an entry for each item, by index. */
bool storage_assign(struct layout *record, struct entry *entries, struct error *err);
