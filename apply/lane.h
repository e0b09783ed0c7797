/* One mapping inside one engine: its table, and what a change to its source does to that table's rows. Pure. */
#pragma once
#include "apply/assembler.h"
#include "apply/batch.h"
#include "apply/checkpoint.h"
#include "schema/mapping.h"

struct lane {
    const struct mapping *mapping;
    struct table table;
    /* Private: */
    mapping_decoder *decoder;
    struct column *columns;
    size_t *declared;
    size_t *origin; /* for each of the table's columns, the mapping's */
    struct value *values;
    struct buffer old_cells, new_cells;
};

/* On failure, still clear it. */
bool lane_init(struct lane *lane, const struct mapping *mapping, struct error *err);
void lane_clear(struct lane *lane);

/* Names the key column of an ESDS or RRDS table, and refuses a data set that the mapping cannot key. */
bool lane_fit(struct lane *lane, const struct change *change, struct error *err);

/* It lasts until the lane's next call. */
struct effect {
    struct row_change rows[2];
    size_t row_count;
    enum count counts_as;
    int64_t mended;
};

/* Where a change stands in its partition's commit order. */
struct place {
    int64_t commit_offset, ordinal;
};

/* Fails with ERROR_DATA on an invalid field. */
bool lane_translate(struct lane *lane, const struct ended_change *change, int partition, struct place place,
                    struct effect *effect, struct error *err);
/* The same for the delete of the mapping's ancestor at `level`. */
bool lane_translate_sweep(struct lane *lane, size_t level, const struct ended_change *change, int partition,
                          struct place place, struct effect *effect, struct error *err);
