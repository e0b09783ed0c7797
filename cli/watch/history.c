#include "cli/watch/history.h"

/* A count that falls is that of a process that has started again. */
static double advance(struct rate *last, int64_t at, int64_t count)
{
    if (at > last->at) {
        int64_t risen = count >= last->count ? count - last->count : count;
        *last = (struct rate){at, count, last->at != 0 ? (double)risen * SECOND / (double)(at - last->at) : 0};
    }
    return last->per_second;
}

void history_add(struct history *past, const struct facts *seen, const json_t *report)
{
    int64_t now = seen->at;
    struct moment latest = {now, {report_number(report, "capture.seconds"), report_number(report, "apply.seconds")}};
    if (now - seen->pulse.at <= PULSE_OVERDUE)
        latest.values[TRACE_PUBLISHED] = advance(&past->published, seen->pulse.at, seen->pulse.published);
    if (seen->target_answers)
        latest.values[TRACE_APPLIED] = advance(&past->applied, now, json_member_integer(seen->books, "applied"));
    if (past->moments == NULL)
        past->moments = g_array_new(FALSE, FALSE, sizeof latest);
    g_array_append_val(past->moments, latest);
    while (now - g_array_index(past->moments, struct moment, 0).at > HISTORY_SPAN)
        g_array_remove_index(past->moments, 0);
}

void history_clear(struct history *past)
{
    if (past->moments != NULL)
        g_array_unref(past->moments);
}
