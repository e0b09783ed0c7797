/* Messages for the operator, on stderr. Thread-safe. Reports and data go to stdout, not through here. */
#pragma once
#include "base/error.h"

/* Chooses "text" or "json" for all that follows. `origin` names where the word came from, for the error. */
bool log_set_format(const char *format, const char *origin, struct error *err);

/* While set, this thread writes nothing. For a rehearsal of work, whose messages would not be true. */
void log_mute(bool mute);

/* For what a library says when the user has turned its debugging on. */
void log_debug(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_info(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_error(const struct error *err);

/* Shows one stage's part of a line that is redrawn in place, if stderr is a terminal that gets text. `stage` is a
 * string literal. */
void log_progress(const char *stage, const char *format, ...) G_GNUC_PRINTF(2, 3);
void log_progress_end(const char *stage);
