/* How the rows of store_rows read to people, in the terminal and in the report. Pure. */
#pragma once
#include "base/json.h"

struct figure {
    const char *member, *heading;
    enum figure_unit { UNIT_COUNT, UNIT_BYTES, UNIT_SECONDS } unit;
};

enum { FIGURES = 10 };
extern const struct figure figures[FIGURES];

struct figure_text {
    char text[40];
};

/* As 1,234,567 or 1.2 MiB or 3.5 min. */
struct figure_text figure_format(enum figure_unit unit, double value);
/* "-" where the row has none. */
struct figure_text figure_of(const struct figure *figure, const json_t *row);

bool row_is_total(const json_t *row);
/* The mapping's name, or "(all)". */
const char *row_mapping(const json_t *row);
