#include "cli/watch/wording.h"

struct figure_text wording_seconds(double seconds)
{
    return seconds > 0 ? figure_format(UNIT_SECONDS, seconds) : (struct figure_text){"0 s"};
}

struct figure_text wording_figure(const json_t *report, const char *path, enum figure_unit unit)
{
    if (!json_is_number(report_at(report, path)))
        return (struct figure_text){"-"};
    double value = report_number(report, path);
    return unit == UNIT_SECONDS ? wording_seconds(value) : figure_format(unit, value);
}

struct phrase wording_capture(const json_t *report)
{
    static const struct {
        const char *state, *words;
    } states[] = {{"not-started", "has not run yet"},
                  {"finished", "ran with --once"},
                  {"silent", "silent for "},
                  {"stranded", "cannot go on, since the topic has lost its restart point"},
                  {"catching-up", "catching up"}};
    const char *state = report_text(report, "capture.state"), *awaited = report_text(report, "capture.waiting_for");
    const char *words = "following the logs";
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        words = strcmp(state, states[i].state) == 0 ? states[i].words : words;
    struct phrase out;
    if (strcmp(state, "waiting") == 0)
        g_snprintf(out.text, sizeof out.text, "waiting for %s", awaited);
    else
        g_snprintf(out.text, sizeof out.text, "%s%s%s%s", words,
                   strcmp(state, "silent") == 0 ? wording_figure(report, "capture.silent_seconds", UNIT_SECONDS).text
                                                : "",
                   *awaited != '\0' ? "; needs " : "", awaited);
    return out;
}

struct phrase wording_retention(const json_t *report, const json_t *part)
{
    bool by_time = json_is_number(report_at(part, "retention.seconds")),
         by_size = json_is_number(report_at(part, "retention.bytes"));
    if (json_is_true(report_at(part, "retention.lost")))
        return (struct phrase){"messages lost"};
    if (!json_is_true(report_at(report, "retention.known")) || !json_is_number(report_at(part, "messages")))
        return (struct phrase){"unknown"};
    if (!by_time && !by_size)
        return (struct phrase){"no limit"};
    struct phrase out;
    g_snprintf(out.text, sizeof out.text, "%s%s%s",
               by_time ? wording_figure(part, "retention.seconds", UNIT_SECONDS).text : "",
               by_time && by_size ? " or " : "",
               by_size ? wording_figure(part, "retention.bytes", UNIT_BYTES).text : "");
    return out;
}
