#include "jobs/stats/chart.h"

#include <math.h>

enum { WIDTH = 560, HEIGHT = 200, LEFT = 74, RIGHT = WIDTH - 26, TOP = 10, BOTTOM = HEIGHT - 24, LABEL_WIDTH = 84 };

void html_append(GString *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(page, text);
}

static double value_of(const json_t *row, const struct series *series)
{
    return json_number_value(json_object_get(row, series->member));
}

/* Negative for a row that is too old to show. */
static int64_t place_of(struct timeline line, const json_t *row)
{
    return line.count - 1 - (line.last - json_member_integer(row, "start")) / line.step;
}

double chart_round_up(enum figure_unit of, double highest)
{
    if (of == UNIT_BYTES)
        return exp2(ceil(log2(MAX(highest, 2))));
    double unit = of == UNIT_COUNT ? 1 : highest >= 86400 ? 86400 : highest >= 3600 ? 3600 : highest >= 60 ? 60 : 0.001;
    double step = 2 * unit * pow(10, floor(log10(MAX(highest / unit / 2, 1))));
    return MAX(ceil(highest / step), 1) * step;
}

static double top_of_scale(const struct chart *chart, struct timeline line, const json_t *rows)
{
    double highest = 0;
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        double height = 0;
        for (const struct series *series = chart->series; series->member != NULL; series++)
            height = chart->stacks ? height + value_of(row, series) : MAX(height, value_of(row, series));
        highest = place_of(line, row) >= 0 ? MAX(highest, height) : highest;
    }
    return chart_round_up(chart->unit, highest);
}

static void append_scale(GString *page, const struct chart *chart, double top)
{
    for (int half = 0; half <= 2; half++) {
        int y = BOTTOM - half * (BOTTOM - TOP) / 2;
        html_append(page, "<line x1='%d' x2='%d' y1='%d' y2='%d'/><text x='%d' y='%d' text-anchor='end'>%s</text>",
                    LEFT, RIGHT, y, y, LEFT - 6, y + 4, figure_format(chart->unit, top * half / 2).text);
    }
}

static void append_bar(GString *page, const struct chart *chart, const json_t *row, double x, double width, double top)
{
    double base = 0;
    for (const struct series *series = chart->series; series->member != NULL; series++) {
        double value = value_of(row, series), height = MAX(value / top * (BOTTOM - TOP), 1);
        if (value > 0)
            html_append(page, "<rect class='%s' x='%.1f' y='%.1f' width='%.1f' height='%.1f'/>", series->colour, x,
                        BOTTOM - base - height, width, height);
        base += chart->stacks && value > 0 ? height : 0;
    }
}

static void append_bars(GString *page, const struct chart *chart, struct timeline line, const json_t *rows, double top)
{
    double pitch = (double)(RIGHT - LEFT) / line.count, labelled = 0;
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        if (place_of(line, row) < 0)
            continue;
        const char *period = json_member_text(row, line.period);
        double middle = LEFT + ((double)place_of(line, row) + 0.5) * pitch, width = MIN(pitch * 0.8, 40);
        html_append(page, "<g><title>%s", period);
        for (const struct series *series = chart->series; series->member != NULL; series++)
            html_append(page, "\n%s: %s", series->label, figure_format(chart->unit, value_of(row, series)).text);
        g_string_append(page, "</title>");
        append_bar(page, chart, row, middle - width / 2, width, top);
        g_string_append(page, "</g>");
        if (middle < labelled || middle > WIDTH - LABEL_WIDTH / 2.0 || strlen(period) < 10)
            continue;
        html_append(page, "<text x='%.1f' y='%d' text-anchor='middle'>%.5s %.5s</text>", middle, BOTTOM + 17,
                    period + 5, period[10] != '\0' ? period + 11 : "");
        labelled = middle + LABEL_WIDTH;
    }
}

void chart_append(GString *page, const struct chart *chart, struct timeline line, const json_t *rows)
{
    double top = top_of_scale(chart, line, rows);
    html_append(page, "<figure><figcaption><b>%s by %s</b>", chart->title, line.period);
    for (const struct series *series = chart->series; series->member != NULL && chart->series[1].member != NULL;
         series++)
        html_append(page, "<span><i class='%s'></i>%s</span>", series->colour, series->label);
    html_append(page, "</figcaption><svg viewBox='0 0 %d %d' role='img' aria-label='%s by %s'>", WIDTH, HEIGHT,
                chart->title, line.period);
    append_scale(page, chart, top);
    append_bars(page, chart, line, rows, top);
    g_string_append(page, "</svg></figure>\n");
}
