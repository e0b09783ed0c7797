/* Hours, days, ISO weeks and months in a time zone. Pure. */
#pragma once
#include <glib.h>
#include <stdint.h>

#include "jobs/settings.h"

/* The start of the local hour that `time` lies in. Both are in microseconds. */
int64_t calendar_hour(GTimeZone *zone, int64_t time);

/* Where an hour's counts go in one kind of cycle. */
struct slot {
    char cycle[24];  /* 2026-03-02, 2026-W10 or 2026-03; empty for DETAIL. In order as text */
    char period[32]; /* 2026-03-02T01:00+00:00, or in weeks and months 2026-03-02 */
    int64_t start;   /* in seconds: the hour's start, or midnight of the date as if in UTC */
};
struct slot calendar_slot(GTimeZone *zone, enum cycle_kind kind, int64_t hour);
