/* One process-wide request to stop cleanly. Thread-safe. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* From now on SIGTERM or SIGINT requests a shutdown; a second one ends the process at once. */
void shutdown_on_signals(void);
void shutdown_request(void);
bool shutdown_requested(void);

/* Sleeps for `duration` microseconds, or less if a shutdown is requested; false in that case. */
bool shutdown_sleep(int64_t duration);
