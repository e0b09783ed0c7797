/* Line charts of a history, in SVG, styled by the status page's sheet. Pure. */
#pragma once
#include "cli/watch/history.h"
#include "jobs/stats/figures.h"

/* Appends a <figure> with a line for capture, which is `first`, and one for apply, which is the trace after it. */
void plot_append(GString *page, const char *title, enum figure_unit unit, const struct history *past, enum trace first);
