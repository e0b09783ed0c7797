#include "cli/watch/plot.h"

#include "cli/watch/wording.h"
#include "jobs/stats/chart.h"

enum { WIDTH = 560, HEIGHT = 170, LEFT = 66, RIGHT = WIDTH - 14, TOP = 10, BOTTOM = HEIGHT - 24 };

static const char *const stages[] = {"capture", "apply"};

struct frame {
    const struct moment *first, *last;
    int64_t span;
    double top;
};

static struct figure_text worded(enum figure_unit unit, double value)
{
    return unit == UNIT_SECONDS ? wording_seconds(value) : figure_format(unit, value);
}

static struct frame frame_for(const struct history *past, enum figure_unit unit, enum trace first)
{
    struct frame view = {.first = &g_array_index(past->moments, struct moment, 0),
                         .last = &g_array_index(past->moments, struct moment, past->moments->len - 1)};
    int64_t minute = 60 * SECOND, covered = view.last->at - view.first->at;
    view.span = MIN(covered < minute ? minute : (covered / (2 * minute) + 1) * 2 * minute, HISTORY_SPAN);
    double highest = 1;
    for (const struct moment *each = view.first; each <= view.last; each++)
        highest = MAX(highest, MAX(each->values[first], each->values[first + 1]));
    view.top = chart_round_up(unit, highest);
    return view;
}

static void append_axes(GString *page, struct frame view, enum figure_unit unit)
{
    static const char *const anchors[] = {"end", "middle", "start"};
    for (int half = 0; half <= 2; half++) {
        int y = BOTTOM - half * (BOTTOM - TOP) / 2;
        html_append(page, "<path class='grid' d='M%d %dH%d'/><text x='%d' y='%d' text-anchor='end'>%s</text>", LEFT, y,
                    RIGHT, LEFT - 8, y + 4, worded(unit, view.top * half / 2).text);
        html_append(page, "<text x='%d' y='%d' text-anchor='%s'>%s%s</text>", RIGHT - half * (RIGHT - LEFT) / 2,
                    BOTTOM + 18, anchors[half],
                    half > 0 ? wording_seconds((double)view.span * half / 2 / SECOND).text : "now",
                    half > 0 ? " ago" : "");
    }
}

static double x_of(struct frame view, const struct moment *each)
{
    return RIGHT - (double)(view.last->at - each->at) / (double)view.span * (RIGHT - LEFT);
}

static void append_line(GString *page, struct frame view, enum trace trace, const char *stage)
{
    g_autoptr(GString) points = g_string_new(NULL);
    for (const struct moment *each = view.first; each <= view.last; each++)
        g_string_append_printf(points, "%.1f,%.1f ", x_of(view, each),
                               BOTTOM - each->values[trace] / view.top * (BOTTOM - TOP));
    html_append(page, "<polygon class='%s' points='%s%d,%d %.1f,%d'/><polyline class='%s' points='%s'/>", stage,
                points->str, RIGHT, BOTTOM, x_of(view, view.first), BOTTOM, stage, points->str);
}

void plot_append(GString *page, const char *title, enum figure_unit unit, const struct history *past, enum trace first)
{
    struct frame view = frame_for(past, unit, first);
    html_append(page, "<figure><figcaption><h2>%s</h2>", title);
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++)
        html_append(page, "<span><i class='%s'></i>%s <b>%s</b></span>", stages[i], stages[i],
                    worded(unit, view.last->values[first + i]).text);
    html_append(page, "</figcaption><svg viewBox='0 0 %d %d' role='img' aria-label='%s over time'>", WIDTH, HEIGHT,
                title);
    append_axes(page, view, unit);
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++)
        append_line(page, view, first + i, stages[i]);
    g_string_append(page, "</svg></figure>\n");
}
