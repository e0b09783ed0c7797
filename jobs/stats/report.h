/* The HTML report: one file with no script, which loads nothing. */
#pragma once
#include "base/error.h"
#include "jobs/settings.h"

/* Fails with ERROR_CONFIG if writing the report would replace anything but an HTML page. */
bool report_check_path(const struct stats_settings *settings, struct error *err);
bool report_write(const struct stats_settings *settings, struct error *err);
