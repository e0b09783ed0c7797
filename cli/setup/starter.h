/* The text of a starter pipeline file. */
#pragma once
#include "base/error.h"

struct starter {
    const char *name;
    const char *folder;                  /* where the file will lie; NULL to leave paths as they were given */
    GPtrArray *copybooks;                /* paths; with DBDs, each may be SEGMENT=PATH */
    GPtrArray *dbds;                     /* paths */
    char *const *datasets, *const *keys; /* one for each copybook, as far as they go; may be NULL */
};

/* The caller frees it. */
char *starter_write(const struct starter *wanted, struct error *err);

/* The file's name without its folder and ending, in lower case and fit to name a pipeline. The caller frees it. */
char *starter_name_after(const char *path);
