/* Copybooks and DBDs that are named on the command line, seen as mappings with no rules. */
#pragma once
#include "schema/mapping_spec.h"

enum description_kind { DESCRIPTION_UNKNOWN, DESCRIPTION_COPYBOOK, DESCRIPTION_DBD };

/* By the file name's ending. */
enum description_kind description_kind_of(const char *path);

/* An empty array that frees the mappings put in it. */
GPtrArray *mapping_list_new(void);

/* Builds one mapping with no key of fields, and appends it. */
bool mapping_list_add_copybook(GPtrArray *mappings, const char *path, struct error *err);

/* Appends a mapping for each segment that has a copybook or fields of its own, named after the segment.
 * `copybooks` has a path or NULL for each segment, and may be NULL. */
bool mapping_list_add_segments(GPtrArray *mappings, const struct dbd *database, const char *const *copybooks,
                               struct error *err);
