/* Bar charts in SVG, styled by the report's own sheet. Pure. */
#pragma once
#include "jobs/stats/figures.h"

struct chart {
    const char *title;
    enum figure_unit unit;
    bool stacks; /* if not, each series is drawn over the one before */
    struct series {
        const char *member, *label, *colour; /* a member of the rows, and a class of the style sheet */
    } series[4];                             /* a NULL member ends them */
};

/* The stretch of time that a chart shows: `count` periods of `step` seconds, of which the last starts at `last`. */
struct timeline {
    const char *period; /* the member that labels a row: "hour" or "day" */
    int64_t last, step;
    int count;
};

/* Appends a <figure>. `rows` are one mapping's, in order, each with its "start". */
void chart_append(GString *page, const struct chart *chart, struct timeline line, const json_t *rows);

/* A round figure at or above `highest`, whose half is whole too. */
double chart_round_up(enum figure_unit of, double highest);

/* As g_string_append_printf, with each argument escaped for HTML. */
void html_append(GString *page, const char *format, ...) G_GNUC_PRINTF(2, 3);
