/* The records of IMS's HD Reorganization Unload utility (DFSURGU0): a header that lists the segment types, the segments
 * in hierarchical order, and a trailer that counts them. A segment does not carry its ancestors' keys. Pure. */
#pragma once
#include "schema/dbd.h"
#include "schema/mapping.h"

typedef struct hd_walk hd_walk;
/* For the database of `named`, and those of the mappings that are of it. Borrows them. */
hd_walk *hd_walk_new(struct mapping *const *mappings, size_t mapping_count, const struct mapping *named, int64_t time);
void hd_walk_free(hd_walk *walk); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hd_walk, hd_walk_free)

/* It lasts until the next record is taken. */
struct hd_segment {
    struct bytes source; /* a mapping's; absent if the record is no mapped segment */
    struct bytes data;
    struct bytes key; /* concatenated */
    int32_t root_length;
    struct bytes path; /* sorts hierarchically: each level's segment code and key */
    bool is_unique;    /* no other segment may have this path */
};

/* Both fail with ERROR_DATA, and show no segment's data. */
bool hd_walk_take(hd_walk *walk, struct bytes record, struct hd_segment *segment, struct error *err);
bool hd_walk_end(const hd_walk *walk, struct error *err);

/* These append a record without its RDW. `counts` is NULL for the header, and has one for each type for the trailer. */
void hd_put_totals(const struct dbd_segment *const *types, size_t type_count, const int64_t *counts,
                   struct buffer *out);
/* `type` is an index into the header's types. */
void hd_put_segment(struct bytes header, size_t type, struct bytes data, struct buffer *out);
