/* Reads a COBOL copybook into a layout. Faults in it are ERROR_CONFIG and start with FILE:LINE:COLUMN. */
#pragma once
#include "schema/layout.h"

#define COPYBOOK_MAX_BYTES (8 << 20) /* of source, with all that COPY and REPLACING bring in */
#define COPYBOOK_MAX_ITEMS 50000
#define COPYBOOK_MAX_TABLES 2000
#define COPYBOOK_MAX_REDEFINITIONS 5000
#define COPYBOOK_MAX_VALUES 1000000 /* in a record, with every table full */
#define COPYBOOK_MAX_COPY_DEPTH 16
#define COPYBOOK_MAX_TABLE_DEPTH 16 /* OCCURS within OCCURS */

struct copybook_options {
    char *const *copy_paths; /* where COPY looks after the copybook's own folder; NULL ends it; may be NULL */
    bool decimal_comma;      /* the program says DECIMAL-POINT IS COMMA */
};

/* `options` may be NULL. The caller owns the result. */
struct layout *copybook_load(const char *path, const struct copybook_options *options, struct error *err);

/* As copybook_load, from memory. `name` stands for the file in messages; COPY looks in `copy_paths` alone. */
struct layout *copybook_parse(const char *name, struct bytes source, const struct copybook_options *options,
                              struct error *err);
