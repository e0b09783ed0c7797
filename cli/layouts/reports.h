/* What `layout list` and `layout diff` print. */
#pragma once
#include "apply/target_settings.h"
#include "schema/mapping.h"

struct listing {
    bool as_json;
    bool shows_address; /* a lone copybook says nothing of keys */
    bool shows_state;
    int64_t reached; /* the log time that decides which version is active */
    size_t printed;
};

/* Each of its versions. */
void layout_print_list(const struct mapping *mapping, struct listing *request);
/* How a later version differs from the one before it. */
bool layout_print_diff(const struct mapping *version, const struct target_settings *where, bool as_json,
                       struct error *err);

/* The caller frees it. */
char *describe_column_type(const struct column *column);
