#include "base/clock.h"

#include <string.h>
#include <time.h>

struct time_text time_format(int64_t time)
{
    int micros = (int)((time % SECOND + SECOND) % SECOND);
    time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm parts;
    struct time_text result;
    gmtime_r(&seconds, &parts);
    g_snprintf(result.text, sizeof result.text, "%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", parts.tm_year + 1900,
               parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec, micros);
    return result;
}

/* ISO 8601 may leave the seconds out, and YAML allows a space before the zone. GLib takes neither.
 * NULL if the text needs no change. */
static char *spell_out(const char *text)
{
    enum { MINUTES_END = sizeof "2026-03-02T01:00" - 1 };
    if (strlen(text) <= MINUTES_END || text[MINUTES_END - 3] != ':')
        return NULL;
    int seconds = (int)strspn(text + MINUTES_END, ":.," G_CSET_DIGITS);
    const char *zone = text + MINUTES_END + seconds;
    if (seconds > 0 && *zone != ' ')
        return NULL;
    return g_strdup_printf("%.*s%s%s", MINUTES_END + seconds, text, seconds > 0 ? "" : ":00", zone + (*zone == ' '));
}

bool time_parse(const char *text, int64_t *time, struct error *err)
{
    g_autofree char *full = spell_out(text);
    g_autoptr(GDateTime) parsed = g_date_time_new_from_iso8601(full != NULL ? full : text, NULL);
    if (parsed == NULL) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not an ISO 8601 time with a zone", text);
        return error_set_hint(err, "Write it like 2026-03-02T01:00:00Z or 2026-03-02T02:00:00+01:00.");
    }
    *time = g_date_time_to_unix(parsed) * SECOND + g_date_time_get_microsecond(parsed);
    return true;
}
