/* What a process answers to its probes. Pure. */
#pragma once
#include "apply/apply.h"

/* The stages that a process runs. */
struct duties {
    bool captures, applies;
    const struct engine_progress *engines; /* one for each partition */
    int partitions;
};

const char *duties_name(const struct duties *own);
bool duties_serve(const struct duties *own, int partition);

/* Each gives why not, or NULL. `report` is from lag_report, or NULL before the first. */
const char *health_unready(const struct duties *own, const json_t *report);
/* Only for what a restart can cure, so never for an outage. `queue_up_for`: how long it has answered without a break.
 */
const char *health_unwell(const struct duties *own, const json_t *report, int64_t queue_up_for);
