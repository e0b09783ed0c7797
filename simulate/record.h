/* Makes the records of one layout. A record is a pure function of its row and version, so none is ever stored:
 * a before image is simply made again. Values are encoded once, into a pool for each field, and copied from there. */
#pragma once
#include "schema/plan.h"
#include "simulate/field.h"

/* Each version changes some fields. After this many, all have changed. */
#define VERSIONS_PER_FULL_CHANGE 8

struct record_recipe {
    const struct layout *layout;
    const struct plan_rules *rules;
    const struct field_rule *branch; /* the rule whose `when` these records meet, or NULL */
    size_t key_offset, key_length;   /* bytes that stay the same in every version */
    uint64_t seed;
    double invalid_percent;
};

typedef struct record_maker record_maker;

/* Borrows the layout. */
record_maker *record_maker_new(const struct record_recipe *recipe);
void record_maker_free(record_maker *maker);

/* Whether the records have a decimal field that `invalid_percent` can spoil. */
bool record_maker_can_spoil(const record_maker *maker);
/* Whether `where` or `when` fixes any byte of the item. */
bool record_maker_fixes(const record_maker *maker, const struct item *item);

/* Fills `room` bytes, which must be at least the layout's length, and returns the record's own length. */
size_t record_make(const record_maker *maker, uint32_t row, uint32_t version, uint8_t *out, size_t room);

/* Appends `count` encoded values of the item, under its date rule if it has one. */
void record_fill_pool(const struct item *item, const struct plan_rules *rules, const struct alphabet *alphabet,
                      uint64_t seed, size_t count, struct buffer *pool);
/* Whether an OCCURS DEPENDING ON names the item. */
bool record_has_counter(const struct layout *record, const struct item *item);
/* The rule that names this very item, or NULL. */
const struct field_rule *record_rule_of(const struct plan_rules *rules, const struct item *item);
