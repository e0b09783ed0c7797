/* What the mappings ask of capture for each data set or segment type. */
#pragma once
#include "base/json.h"
#include "schema/versions/versions.h"

struct route {
    struct bytes source;
    bool mapped; /* false for an IMS ancestor of mapped data, whose deletes alone matter */
    bool recoverable;
    bool logged;          /* a log has named it */
    int32_t root_length;  /* IMS */
    uint64_t database;    /* IMS: a hash of the DBD's name */
    GPtrArray *redacting; /* the mappings that blank something */
};

/* From a data set's name or DBD/SEGMENT to its `struct route`. Borrows the mappings. */
GHashTable *routes_new(struct mapping *const *mappings, size_t count);

/* For a name met in a log, which is noted. NULL if it has no route. */
const struct route *routes_meet(GHashTable *routes, const char *name);
/* The names met, in order. The caller owns the array. */
json_t *routes_met(GHashTable *routes);
/* Warns of each mapped name that was never met, if others that are not mapped were: it may be mistyped. */
void routes_warn_of_unmet(GHashTable *routes);

/* Under the layouts in force at `time`. */
bool route_redacts_key(const struct route *route, int64_t time, size_t key_start, size_t key_length);
/* As mapping_redact_at. */
void route_redact(const struct route *route, struct image_origin origin, uint8_t *image, size_t length);
