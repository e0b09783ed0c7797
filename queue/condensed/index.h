/* The index of a folder of condense files; docs/condense.md has the layout.
 *
 * Each partition is written as numbered cuts: stretches of offsets that follow one another with no gap. A cut exists
 * once its description does. That names its files with their checksums, and holds all that is needed to go on from its
 * end. The files are written under other names first, and take their own only afterwards. */
#pragma once
#include "base/error.h"
#include "base/json.h"

#define INDEX_FOLDER "_index"
#define INDEX_HEAD INDEX_FOLDER "/index.json"

/* These give paths within the folder. The caller frees each. */
char *index_path(int partition, int64_t cut, const char *suffix);
/* Where the cut's file number `file`, from 0, lies until it takes its own name. */
char *index_pending_path(int partition, int64_t cut, size_t file);
char *index_rows_path(const char *mapping, int partition, int64_t cut, size_t layout);

/* The text of an index file: the object, with the format's version and a checksum. The caller frees it. */
char *index_seal(const json_t *object);
json_t *index_checksum(uint64_t hash);

/* The folder's `id`, `pipeline`, `partitions` and `net`. The caller owns it. */
json_t *index_read_head(const char *folder, struct error *err);
/* Whether the folder has nothing of condense's. */
bool index_is_absent(const char *folder);
/* An array of each partition's last cut, which the caller owns. Fails if there are files of a later one. */
json_t *index_read_last_cuts(const char *folder, const json_t *head, struct error *err);
/* The caller owns it. Cut 0 is an empty object. */
json_t *index_read_cut(const char *folder, int partition, int64_t cut, struct error *err);

/* The offset that follows a cut. */
static inline int64_t cut_end(const json_t *cut)
{
    return json_member_integer(json_object_get(cut, "cursor"), "next_offset");
}

/* Sets ERROR_DAMAGED as `condense file "PATH" FAULT`. These two return false. */
bool index_report_damage(const char *path, const char *fault, struct error *err);
/* For an errno: a file that is missing is damage. */
bool index_report_unreadable(const char *path, int number, struct error *err);
