#include "jobs/runner/progress.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define STAGE "job"

/* The coarse clock is cheap enough to read for each record. */
static int64_t coarse_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

struct progress_text progress_describe(int64_t done, int64_t total, int64_t elapsed)
{
    struct progress_text out;
    if (done <= 0 || total < done) {
        g_snprintf(out.text, sizeof out.text, "%" PRId64 " so far", done);
        return out;
    }
    double seconds = (double)elapsed / SECOND * (double)(total - done) / (double)done;
    const char *unit = seconds < 90 ? "s" : seconds < 5400 ? "min" : "h";
    double left = seconds / (seconds < 90 ? 1 : seconds < 5400 ? 60 : 3600);
    g_snprintf(out.text, sizeof out.text, "%d%%, about %.*f %s left", (int)(100.0 * (double)done / (double)total),
               *unit == 'h', MAX(left, 1), unit);
    return out;
}

struct progress progress_begin(const char *title, const char *phase)
{
    int64_t now = coarse_now();
    return (struct progress){title, phase, now, .next_report = now + (isatty(STDERR_FILENO) ? 1 : 5) * SECOND};
}

void progress_update(struct progress *shown, int64_t done, int64_t total)
{
    int64_t now = coarse_now();
    if (done < shown->done)
        shown->began = now;
    shown->done = done;
    if (now < shown->next_report || now == shown->began)
        return;
    struct progress_text line = progress_describe(done, total, now - shown->began);
    if (isatty(STDERR_FILENO)) {
        log_progress(STAGE, "%s, %s: %s", shown->title, shown->phase, line.text);
        shown->next_report = now + 250 * MILLISECOND;
    } else {
        log_info("%s: %s: %s", shown->title, shown->phase, line.text);
        shown->next_report = now + 30 * SECOND;
    }
}

void progress_end(void)
{
    log_progress_end(STAGE);
}
