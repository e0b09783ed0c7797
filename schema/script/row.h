/* One record as a script sees it: the table's columns, and the layout's other fields to read. It knows nothing of Lua.
 * Each has a slot; a column's is its index. */
#pragma once
#include "schema/mapping.h"
#include "schema/plan.h"

typedef struct script_row script_row;

script_row *script_row_new(const struct mapping *mapping);
void script_row_free(script_row *row); /* accepts NULL */
void script_row_watch(script_row *row, invalid_field_watcher *watch, void *context);
void script_row_allow_short(script_row *row, bool allowed); /* see plan_decoder_allow_short */

/* Unless `is_whole`, the record has an invalid field and `values` lacks the row plan's columns.
 * `key_failure` is NULL if `values` has the key's. */
void script_row_start(script_row *row, struct bytes image, struct value *values, bool is_whole,
                      const struct error *key_failure);
/* Fails on a column that is invalid and was not set. Adds to `*mended` what rules mended in a record not whole. */
bool script_row_finish(script_row *row, uint64_t *mended, struct error *err);

/* By a column's name or a field's. */
bool script_row_find(script_row *row, const char *name, size_t *slot, struct error *err);
const struct column *script_row_column(const script_row *row, size_t slot);
bool script_row_is_key(const script_row *row, size_t slot);

/* The value, if it needs no decoding; else NULL. Allocates nothing. */
const struct value *script_row_peek(const script_row *row, size_t slot);
/* NULL if the field is invalid. */
const struct value *script_row_read(script_row *row, size_t slot, struct error *err);
/* The field's bytes; null where the record ends before it. */
bool script_row_read_raw(script_row *row, size_t slot, struct value *raw, struct error *err);
/* Copies the value's bytes. Fails on a slot that is no column. */
bool script_row_write(script_row *row, size_t slot, struct value value, struct error *err);
