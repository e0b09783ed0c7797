/* The inside of a plan: lists of steps in the layout's order, which walk.c runs over a record.
 *
 * An item's place in a record is its offset in the layout plus the shift of its anchor. Anchor 0 never shifts. Each
 * table has an anchor for its current entry, and one that varies has another for what follows it. */
#pragma once
#include "schema/decoder/field.h"

struct place {
    size_t offset;
    uint32_t anchor;
};

/* A field that the walk itself reads: a table's count, or the subject of a test. */
struct probe {
    struct field_reader reader;
    struct place place;
    enum if_invalid if_invalid;
    bool is_output; /* its own step reports it when it is invalid */
};

struct test {
    struct probe probe;
    GArray *numbers;    /* of int128 */
    GPtrArray *strings; /* of GBytes, as stored */
    uint8_t padding;
    bool negated;
};

enum step_kind {
    STEP_FIELD,    /* decodes a value */
    STEP_TABLE,    /* runs its body for each entry */
    STEP_BRANCH,   /* runs its body if its test holds, or, with `otherwise`, if none of its tests does */
    STEP_UNKNOWN,  /* every definition has a test: a record that passes none is invalid */
    STEP_REDACTED, /* visits a place */
    STEP_END,      /* notes where a record ends, and visits what lies unused after it */
};

#define NO_COLUMN UINT32_MAX

struct step {
    enum step_kind kind;
    uint32_t column; /* where the value goes, outside any table */
    uint32_t body;   /* how many of the next steps belong to this one */
    struct place place;
    struct field_reader reader;
    const struct item *item;
    enum if_invalid if_invalid;
    bool is_output, is_redacted;
    struct buffer key; /* in a table of objects: ,"name": */

    /* STEP_TABLE */
    struct probe *count;                             /* NULL if the size is fixed */
    uint32_t entry_anchor, last_anchor, next_anchor; /* at an entry's start and end; after the table, or 0 if fixed */
    bool of_objects;

    /* STEP_BRANCH, STEP_UNKNOWN */
    GPtrArray *tests; /* borrows its elements */
    bool otherwise;
};

struct plan {
    const struct layout *record;
    const codepage *page;
    GArray *decode, *measure, *redact, *locate; /* of struct step; `locate` sets the anchors that `where` needs */
    GPtrArray *tests, *where;                   /* of struct test; `tests` owns them all */
    struct column *columns;
    const struct item **column_items;
    size_t column_count;
    size_t anchor_count;
    size_t room; /* for a record's text */
    size_t longest_record;
    bool whole_records, full_tables;
};

/* In test.c. `probe` is set up already. Fails with ERROR_CONFIG. */
bool test_set_values(struct test *test, const struct field_test *given, struct error *err);
bool test_has_string(const struct test *test, struct bytes raw);
bool test_has_number(const struct test *test, int128 number);
void test_free(gpointer test);
