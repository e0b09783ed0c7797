/* Prometheus's text format. Pure.
 *
 * A count is given by one process alone, so that sums over replicas are right: capture's by capture, and a partition's
 * by the replica that serves it. */
#pragma once
#include "cli/watch/health.h"

/* `report` is from lag_report and `books` from inspector_read. Either may be NULL. */
GString *metrics_render(const char *pipeline, const struct duties *own, const json_t *report, const json_t *books);
