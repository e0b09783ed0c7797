/* Which mappings a source's changes go to. Pure. */
#pragma once
#include "schema/mapping.h"

struct stop {
    size_t mapping;
    bool own;     /* the mapping is of this very source */
    size_t level; /* for a descendant: the source's level among its ancestors */
};

struct route {
    struct bytes source;
    GArray *own;         /* of struct stop: the mappings of this source */
    GArray *descendants; /* of struct stop: those whose rows go with a delete of it */
};

/* A table of struct route by source. It borrows the mappings. */
GHashTable *apply_routes_new(struct mapping *const *mappings, size_t mapping_count);
