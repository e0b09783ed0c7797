/* Times are microseconds since 1970, UTC. */
#pragma once
#include <stdint.h>

#include "base/error.h"

#define MILLISECOND INT64_C(1000)
#define SECOND INT64_C(1000000)

/* The mainframe's store clock counts from 1900, 4096 units to the microsecond. */
#define STCK_UNIX_EPOCH INT64_C(2208988800000000)

static inline int64_t time_from_stck(uint64_t stck)
{
    return (int64_t)(stck >> 12) - STCK_UNIX_EPOCH;
}

static inline uint64_t time_to_stck(int64_t time)
{
    return (uint64_t)(time + STCK_UNIX_EPOCH) << 12;
}

struct time_text {
    char text[32];
};

/* As 2026-03-02T01:00:00.000000Z. `time_format(t).text` lasts to the end of its statement. */
struct time_text time_format(int64_t time);

/* Reads ISO 8601 with a zone. Fails with ERROR_CONFIG. */
bool time_parse(const char *text, int64_t *time, struct error *err);
