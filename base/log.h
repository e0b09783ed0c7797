/* Messages for the operator, on stderr. Thread-safe. Reports and data go to stdout, not through here. */
#pragma once
#include "base/error.h"

void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_error(const struct error *err);

/* Shows one stage's part of a line that is redrawn in place, if stderr is a terminal. `stage` is a string literal. */
void log_progress(const char *stage, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_progress_end(const char *stage);
