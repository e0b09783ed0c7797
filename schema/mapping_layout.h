/* Where a mapping's columns come from, for code that reports on records or makes them. */
#pragma once
#include "schema/dbd.h"
#include "schema/mapping.h"
#include "schema/plan.h"

const struct layout *mapping_layout(const struct mapping *mapping);
const codepage *mapping_codepage(const struct mapping *mapping);
const struct plan_rules *mapping_rules(const struct mapping *mapping);
const plan *mapping_row_plan(const struct mapping *mapping);
/* NULL for VSAM. */
const struct dbd_segment *mapping_segment(const struct mapping *mapping);

/* The bytes in a record with every table full. */
size_t mapping_record_length(const struct mapping *mapping);
bool mapping_is_variable(const struct mapping *mapping);
/* Whether `where` or a script may leave records out. */
bool mapping_filters(const struct mapping *mapping);

/* The bytes of a record from its first key field to its last. The length is 0 if it has none. */
void mapping_key_place(const struct mapping *mapping, size_t *offset, size_t *length);

/* The layout's field or table behind a column. NULL for an address, an ancestor's key, a part of a field or a
 * retired column. */
const struct item *mapping_column_item(const struct mapping *mapping, size_t column);

/* Calls `watch` for each invalid field, mended or not, but for those that a script sets. A record can be invalid with
 * no call, as for a script's error. `is_key` is set for a key's field, which if_invalid cannot mend. */
typedef void mapping_watcher(const struct invalid_field *field, bool is_key, void *context);
void mapping_decoder_watch(mapping_decoder *decoder, mapping_watcher *watch, void *context);

/* How many times the mapping's script was stopped for taking too long. */
uint64_t mapping_decoder_overruns(const mapping_decoder *decoder);
