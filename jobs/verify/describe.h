/* Puts a finding into words, as JSON and for people. Pure. */
#pragma once
#include "jobs/verify/parts.h"

struct known_exception {
    char *id;
    bool dismissed;
};

struct sighting {
    const struct table *table;
    enum finding_kind kind;
    const struct expected_row *expected;     /* NULL if the unload has no such record */
    struct bytes found;                      /* the table's row; absent if it has none */
    const struct known_exception *exception; /* may be NULL */
    bool is_repeat;                          /* the table has another row with this key */
};

/* Whether two runs of the cells after the key hold the same values. */
bool rests_equal(const struct table *table, struct bytes a, struct bytes b);

/* Appends one line to each, without its line end. */
void sighting_describe(const struct sighting *seen, struct buffer *json, struct buffer *text);
