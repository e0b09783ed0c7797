/* What the mappings ask of capture for each data set or segment type. */
#pragma once
#include "schema/mapping.h"

struct route {
    struct bytes source;
    bool mapped; /* false for an IMS ancestor of mapped data, whose deletes alone matter */
    bool recoverable;
    int32_t root_length;  /* IMS */
    uint64_t database;    /* IMS: a hash of the DBD's name */
    GPtrArray *redacting; /* the mappings that blank something */
};

/* From a data set's name or DBD/SEGMENT to its `struct route`. Borrows the mappings. */
GHashTable *routes_new(struct mapping *const *mappings, size_t count);

bool route_redacts_key(const struct route *route, size_t key_start, size_t key_length);
void route_redact(const struct route *route, uint8_t *image, size_t length);
