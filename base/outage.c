#include "base/outage.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/shutdown.h"

bool outage_bear(struct outage *outage, const struct error *err)
{
    int64_t now = g_get_monotonic_time();
    if (outage->began == 0)
        outage->began = now;
    if (err->kind != ERROR_OUTAGE || now - outage->began >= outage->patience || shutdown_requested())
        return false;
    /* One that is over at the first retry is not worth a word. */
    if (outage->reported == 0 ? now > outage->began : now - outage->reported >= 30 * SECOND) {
        log_warning("%s; waiting", err->cause);
        outage->reported = now;
    }
    return true;
}

bool outage_wait(struct outage *outage, const struct error *err)
{
    if (!outage_bear(outage, err))
        return false;
    return shutdown_sleep(CLAMP((g_get_monotonic_time() - outage->began) / 4, 50 * MILLISECOND, 2 * SECOND));
}

void outage_end(struct outage *outage)
{
    if (outage->reported != 0)
        log_info("going on after an outage of %.1f s", (double)(g_get_monotonic_time() - outage->began) / SECOND);
    outage->began = outage->reported = 0;
}
