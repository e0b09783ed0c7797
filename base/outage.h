/* Waiting out an outage: a lost connection, a lock, a full disk. */
#pragma once
#include <stdint.h>

#include "base/error.h"

#define WAIT_FOREVER INT64_MAX

/* Starts as {.patience = how long to wait}. */
struct outage {
    int64_t patience;
    int64_t began, reported; /* on the monotonic clock; 0 while all is well */
};

/* Notes that `err` still holds, and says so now and then. False once it is time to give up: the error is no outage,
 * patience has run out, or a shutdown is requested. */
bool outage_bear(struct outage *outage, const struct error *err);
/* The same, and then pauses: longer as the outage goes on. */
bool outage_wait(struct outage *outage, const struct error *err);
void outage_end(struct outage *outage);
