/* How the lag report reads to people, in the terminal and on the status page. Pure. */
#pragma once
#include "cli/watch/lag.h"
#include "jobs/stats/figures.h"

/* The member at `path`, or "-" if it is null. */
struct figure_text wording_figure(const json_t *report, const char *path, enum figure_unit unit);
struct figure_text wording_seconds(double seconds);

struct phrase {
    char text[160];
};
struct phrase wording_capture(const json_t *report);
/* `part` is the report, or one of its partitions. */
struct phrase wording_retention(const json_t *report, const json_t *part);
