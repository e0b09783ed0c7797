/* A segment's layout as its DBD's own FIELD statements give it. */
#pragma once
#include "schema/dbd.h"
#include "schema/plan.h"

/* `chosen` if it is not NULL; else the DBD's ENCODING, or the default. */
const codepage *dbd_codepage(const struct dbd_segment *segment, const codepage *chosen, struct error *err);

/* An elementary item, in no tree, that borrows the field's name. A structure or array is taken as bytes. */
struct item dbd_field_item(const struct dbd_segment *segment, const struct dbd_field *field);

/* The `date` rule that the field's PATTERN amounts to, or NULL. The caller frees it. */
char *dbd_date_format(const struct dbd_field *field);

/* Its items have the `line` of their fields. The caller owns it. */
struct layout *dbd_layout(const struct dbd_segment *segment, struct error *err);
