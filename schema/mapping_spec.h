/* What a user asks of a mapping, and the builder that turns a pipeline's specs into mappings. A spec borrows all. */
#pragma once
#include "schema/copybook.h"
#include "schema/dbd.h"
#include "schema/mapping.h"
#include "schema/plan.h"

/* A field as the user named it. `place` says where, for messages, and may be NULL. */
struct field_name {
    const char *name, *place;
};

struct test_spec {
    struct field_name field;
    char *const *values; /* NULL ends the list */
    bool negated;
};

struct field_spec {
    struct field_name field;
    struct field_rule rule; /* but for `item` and `when` */
    struct test_spec when;  /* if its field has a name */
};

/* The column that holds a VSAM record's address. With no key either, only the log can tell. */
enum address_kind { ADDRESS_UNSTATED, ADDRESS_RBA, ADDRESS_RRN };

struct backfill_spec {
    struct field_name field;
    const char *value; /* NULL for null */
};

struct mapping_spec {
    const char *name, *place;
    uint64_t digest; /* of the settings as they were written */
    enum invalid_policy on_invalid;
    enum conflict_policy on_conflict;
    bool compare_before, distinct_keys;

    const char *dataset; /* VSAM */
    enum address_kind address;
    const struct field_name *key;
    size_t key_count;
    bool unrecoverable, is_blocked;
    bool fixed_length, variable_length; /* with neither, as the log or the file says */

    const struct dbd *database; /* IMS */
    const struct dbd_segment *segment;

    const char *copybook; /* a path; for IMS, NULL takes the DBD's fields */
    struct copybook_options copybook_options;
    struct field_name record; /* the 01 level, if it has a name */
    size_t record_length;     /* records may run on to this length past the layout; or 0 */
    bool full_tables;
    const codepage *codepage; /* NULL for the DBD's, or else the default */

    const struct field_name *columns;
    size_t column_count;
    const struct test_spec *where;
    size_t where_count;
    const struct field_spec *fields;
    size_t field_count;
    char *const *reserved_names; /* that the target keeps for itself; NULL ends the list; may be NULL */
    const char *script;          /* a path, or NULL */

    const struct mapping_spec *later; /* its later versions, oldest first, each a whole spec */
    size_t later_count;
    /* Of a later version: */
    int64_t from;
    const struct backfill_spec *backfill;
    size_t backfill_count;
    const struct field_name *removed; /* redacted fields that it no longer has */
    size_t removed_count;
    bool has_versions; /* set by the builder */
};

/* Builds `count` mappings into `mappings`, IMS parents before their dependents and otherwise in the given order. They
 * refer to one another, so none may be used once another is freed. Fails with ERROR_CONFIG, and leaves none. */
bool mappings_build(const struct mapping_spec *specs, size_t count, struct mapping **mappings, struct error *err);
