/* A mapping: one VSAM data set or IMS segment type, with its layout and rules, seen as one table.
 * A mapping never changes once built, so threads share it; each decodes through a mapping_decoder of its own. */
#pragma once
#include "base/error.h"
#include "schema/value.h"

/* What tells one row from another. */
enum mapping_identity {
    IDENTITY_FIELDS,  /* the key columns */
    IDENTITY_ADDRESS, /* ESDS, RRDS: the one key column, which is first and holds the RBA or RRN */
    IDENTITY_NONE,    /* this segment or an ancestor has no unique key: changes go to a history table */
};

enum invalid_policy { ON_INVALID_STOP, ON_INVALID_EXCEPTION };
enum conflict_policy { ON_CONFLICT_STOP, ON_CONFLICT_UPSERT, ON_CONFLICT_ADAPTIVE, ON_CONFLICT_EXCEPTION };

/* One IMS segment type on the path from the root. */
struct mapping_level {
    char *source;       /* DBD/SEGMENT */
    size_t key_length;  /* of the concatenated key down to and with this level */
    size_t key_columns; /* how many of the mapping's key columns that key fills */
};

struct mapping {
    char *name;   /* also the table's */
    char *source; /* the data set's name, or DBD/SEGMENT; upper case */
    bool recoverable;
    enum invalid_policy on_invalid;
    enum conflict_policy on_conflict;
    bool compare_before;
    bool distinct_keys; /* the user vouches that no two of its source keys decode alike */
    bool is_blocked;    /* its unloads have record format VB */
    uint64_t digest;    /* changes with anything that shapes its rows */

    struct column *columns; /* in table order */
    size_t column_count;
    size_t *key; /* indexes into `columns`, in key order; for IMS the root's come first */
    size_t key_count;
    enum mapping_identity identity;
    bool address_unknown; /* IDENTITY_ADDRESS, and only the log can tell whether the column is rba or rrn */

    struct mapping_level *levels; /* IMS: the root first, this segment last. VSAM: none */
    size_t level_count;
    bool logs_cascades; /* the log has each of its segments that goes with a deleted ancestor */

    /* Each version of the layout is a mapping of its own, and a pipeline lists the first. A version's `columns` are
     * the table as of that version: the earlier columns stay in their places, null where the field is gone and widened
     * where it grew, and new ones follow. Only an unsafe change narrows or retypes one. */
    struct mapping **versions; /* all of them, oldest first; the same list in each */
    size_t version_count, version;
    int64_t from;                       /* the log time from which it is in force; INT64_MIN for the first */
    const struct layout_change *change; /* from the version before: see versions/versions.h. NULL for the first */

    struct mapping_plan *plan; /* private to schema/ */
};

void mapping_free(struct mapping *mapping); /* a first version, with the others; accepts NULL */

/* The version in force at a log time, which for a change is its `position.time`. */
static inline const struct mapping *mapping_at(const struct mapping *mapping, int64_t time)
{
    size_t version = mapping->version_count - 1;
    while (mapping->versions[version]->from > time)
        version--;
    return mapping->versions[version];
}

static inline const struct mapping *mapping_latest(const struct mapping *mapping)
{
    return mapping->versions[mapping->version_count - 1];
}

static inline bool mapping_column_is_key(const struct mapping *mapping, size_t column)
{
    for (size_t i = 0; i < mapping->key_count; i++) {
        if (mapping->key[i] == column)
            return mapping->identity != IDENTITY_NONE;
    }
    return false;
}

/* The index of the mapping with this name, in any letter case; with no name, of the only one. Fails with ERROR_CONFIG.
 */
bool mapping_find(struct mapping *const *mappings, size_t count, const char *name, size_t *index, struct error *err);

bool mapping_redacts(const struct mapping *mapping);
/* Blanks the redacted fields of a record of any length, in place. */
void mapping_redact(const struct mapping *mapping, uint8_t *image, size_t length);

/* Whether a KSDS's key, at this place in its records, holds redacted bytes. Its changes must then not be published. */
bool mapping_redacts_key(const struct mapping *mapping, size_t key_start, size_t key_length);

/* A record as a log gives it. */
struct source_record {
    struct bytes key;   /* the VSAM key, the big-endian RBA or RRN, or the IMS concatenated key */
    int32_t key_start;  /* KSDS: where `key` lies in the record. Otherwise -1 */
    struct bytes image; /* absent where the log has only the key */
};

enum decode_outcome {
    DECODE_ROW,      /* the record belongs in the table */
    DECODE_FILTERED, /* `where` or the script leaves it out; no values */
    DECODE_UNSURE,   /* mapping_decode_key only: the key is good, but whether the record was filtered cannot be told */
    DECODE_INVALID,  /* `err` is ERROR_DATA, with the field, offset, raw bytes and the rule that would mend it */
};

typedef struct mapping_decoder mapping_decoder;
mapping_decoder *mapping_decoder_new(const struct mapping *mapping, struct error *err);
void mapping_decoder_free(mapping_decoder *decoder); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mapping_decoder, mapping_decoder_free)

/* Whether the log or the file says that the records from now on vary in length. A mapping's own `recfm` overrules it.
 */
void mapping_decoder_set_variable(mapping_decoder *decoder, bool variable);

/* `values` has a place for each column. What is put there lasts until the decoder's next call.
 * Key columns are never null, except under IDENTITY_NONE. */

/* Fills every column. Needs the image. */
enum decode_outcome mapping_decode(mapping_decoder *decoder, const struct source_record *record, struct value *values,
                                   struct error *err);

/* Fills the key columns alone, for a before image, whose other fields need not be valid, or for a bare key. */
enum decode_outcome mapping_decode_key(mapping_decoder *decoder, const struct source_record *record,
                                       struct value *values, struct error *err);

/* Fills the first `levels[level].key_columns` key columns from an ancestor's concatenated key. */
bool mapping_decode_ancestor(mapping_decoder *decoder, size_t level, struct bytes key, struct value *values,
                             struct error *err);

/* As mapping_decode, for a record outside any log. The columns of its address and of its ancestors' keys are null. */
enum decode_outcome mapping_decode_image(mapping_decoder *decoder, struct bytes image, struct value *values,
                                         struct error *err);

/* How many fields if_invalid rules have set, in the rows that mapping_decode gave since the last call. */
uint64_t mapping_decoder_take_mended(mapping_decoder *decoder);
