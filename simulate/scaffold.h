/* A pipeline file for a bare copybook, with a one-segment DBD if it is for IMS. */
#pragma once
#include "base/error.h"

struct scaffold {
    const char *folder, *copybook;
    const char *key; /* NULL for the first field */
    bool is_ims;
    int subsystems;
};

/* Returns the pipeline file's path, which the caller frees. Overwrites nothing. */
char *scaffold_write(const struct scaffold *wanted, struct error *err);
/* Removes the files that scaffold_write made. */
void scaffold_remove(const struct scaffold *wanted);
