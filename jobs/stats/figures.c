#include "jobs/stats/figures.h"

#include "jobs/stats/counts.h"

const struct figure figures[FIGURES] = {
    {"inserts", "inserts", UNIT_COUNT},
    {"updates", "updates", UNIT_COUNT},
    {"deletes", "deletes", UNIT_COUNT},
    {"bytes", "bytes", UNIT_BYTES},
    {"commits", "commits", UNIT_COUNT},
    {"rollbacks", "rollbacks", UNIT_COUNT},
    {"exceptions", "exceptions", UNIT_COUNT},
    {"largest_uow", "largest UOW", UNIT_COUNT},
    {"delay_avg_seconds", "mean delay", UNIT_SECONDS},
    {"delay_max_seconds", "max delay", UNIT_SECONDS},
};

struct step {
    double size;
    const char *name;
};

static struct figure_text in_steps(const struct step *step, double value)
{
    struct figure_text out;
    bool is_least = true;
    for (; step[1].name != NULL && value >= step[1].size; step++)
        is_least = false;
    g_snprintf(out.text, sizeof out.text, "%.*f %s", !is_least, value / step->size, step->name);
    return out;
}

static struct figure_text with_commas(double value)
{
    struct figure_text out = {0};
    char digits[28];
    g_snprintf(digits, sizeof digits, "%.0f", value);
    for (size_t i = 0, length = strlen(digits), at = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

struct figure_text figure_format(enum figure_unit unit, double value)
{
    static const struct step bytes[] = {{1, "B"},        {0x1p10, "KiB"}, {0x1p20, "MiB"},
                                        {0x1p30, "GiB"}, {0x1p40, "TiB"}, {0, NULL}};
    static const struct step times[] = {{0.001, "ms"}, {1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}, {0, NULL}};
    return unit == UNIT_COUNT ? with_commas(value) : in_steps(unit == UNIT_BYTES ? bytes : times, value);
}

struct figure_text figure_of(const struct figure *figure, const json_t *row)
{
    const json_t *value = json_object_get(row, figure->member);
    return json_is_number(value) ? figure_format(figure->unit, json_number_value(value)) : (struct figure_text){"-"};
}

bool row_is_total(const json_t *row)
{
    return strcmp(json_member_text(row, "mapping"), ALL_MAPPINGS) == 0;
}

const char *row_mapping(const json_t *row)
{
    return row_is_total(row) ? "(all)" : json_member_text(row, "mapping");
}
