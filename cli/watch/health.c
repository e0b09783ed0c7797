#include "cli/watch/health.h"

#include "cli/watch/lag.h"

#define LONGEST_SILENCE (600 * SECOND)

const char *duties_name(const struct duties *own)
{
    return !own->applies ? "capture" : own->captures ? "run" : "apply";
}

bool duties_serve(const struct duties *own, int partition)
{
    return own->engines[partition].phase != ENGINE_ABSENT;
}

const char *health_unready(const struct duties *own, const json_t *report)
{
    if (report == NULL)
        return "starting";
    if (!json_is_true(report_at(report, "queue_answers")))
        return "the queue does not answer";
    if (own->applies && !json_is_true(report_at(report, "target_answers")))
        return "the target does not answer";
    for (int i = 0; i < own->partitions; i++) {
        enum engine_phase phase = own->engines[i].phase;
        if (phase == ENGINE_STARTING || phase == ENGINE_WAITING)
            return "apply is waiting for the target";
    }
    static const char *const running[] = {"following", "catching-up", "waiting", NULL};
    if (own->captures && !g_strv_contains(running, report_text(report, "capture.state")))
        return "capture is not publishing";
    return NULL;
}

const char *health_unwell(const struct duties *own, const json_t *report, int64_t queue_up_for)
{
    bool wedged = own->captures && queue_up_for > LONGEST_SILENCE &&
                  report_number(report, "capture.silent_seconds") * SECOND > LONGEST_SILENCE;
    return wedged ? "capture has been silent for ten minutes, though the queue answers" : NULL;
}
