/* One process-wide request to stop cleanly. Thread-safe. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* From now on SIGTERM or SIGINT requests a shutdown; a second one ends the process at once. */
void shutdown_on_signals(void);
void shutdown_request(void);
bool shutdown_requested(void);

/* For the calling thread alone, a shutdown is also requested while `*flag` is set. NULL ends that. */
void shutdown_set_own_flag(const atomic_bool *flag);
const atomic_bool *shutdown_own_flag(void); /* to hand on to a thread that works for this one; may be NULL */

/* Sleeps for `duration` microseconds, or less if a shutdown is requested; false in that case. */
bool shutdown_sleep(int64_t duration);
