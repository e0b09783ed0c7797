#include "jobs/stats/calendar.h"

#include "base/clock.h"

enum { HOUR_SECONDS = 3600, DAY_SECONDS = 24 * HOUR_SECONDS };

/* The years 1900 to 9000, outside which a time is no log's, and would not print in four digits. */
#define EARLIEST (-STCK_UNIX_EPOCH)
#define LATEST (INT64_C(221845392000) * SECOND)

static int64_t round_down(int64_t value, int64_t step)
{
    return value - ((value % step) + step) % step;
}

static int64_t offset_at(GTimeZone *zone, int64_t seconds)
{
    return g_time_zone_get_offset(zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, seconds));
}

int64_t calendar_hour(GTimeZone *zone, int64_t time)
{
    int64_t seconds = round_down(CLAMP(time, EARLIEST, LATEST), SECOND) / SECOND, offset = offset_at(zone, seconds);
    return (round_down(seconds + offset, HOUR_SECONDS) - offset) * SECOND;
}

static void format_into(char *text, size_t size, GDateTime *time, const char *format)
{
    g_autofree char *formatted = g_date_time_format(time, format);
    g_strlcpy(text, formatted, size);
}

struct slot calendar_slot(GTimeZone *zone, enum cycle_kind kind, int64_t hour)
{
    static const char *const cycles[CYCLE_KINDS] = {"", "%F", "%G-W%V", "%Y-%m"};
    bool is_hourly = kind == CYCLE_DETAIL || kind == CYCLE_DAY;
    int64_t seconds = hour / SECOND;
    g_autoptr(GDateTime) universal = g_date_time_new_from_unix_utc(seconds);
    g_autoptr(GDateTime) local = g_date_time_to_timezone(universal, zone);
    struct slot slot = {.start = is_hourly ? seconds : round_down(seconds + offset_at(zone, seconds), DAY_SECONDS)};
    format_into(slot.cycle, sizeof slot.cycle, local, cycles[kind]);
    format_into(slot.period, sizeof slot.period, local, is_hourly ? "%FT%R%:z" : "%F");
    return slot;
}
