#include "schema/versions/parts.h"

struct reshape_step {
    size_t origin; /* NO_COLUMN for `fill` */
    int added_decimals;
    struct value fill;
};

struct reshaper {
    const struct mapping *shape;
    struct reshape_step steps[];
};

/* The last time that a version after `version` added the column, up to `shape`; or NULL. */
static const struct column_change *find_addition(const struct mapping *version, const struct mapping *shape,
                                                 size_t column)
{
    for (size_t at = shape->version; at > version->version; at--) {
        const struct mapping *later = shape->versions[at];
        for (size_t i = 0; i < later->change->column_count; i++) {
            const struct column_change *change = &later->change->columns[i];
            if ((change->fate & COLUMN_ADDED) != 0 && (size_t)(change->is - later->columns) == column)
                return change;
        }
    }
    return NULL;
}

/* Across an unsafe change, or from a later version, it may not. */
static bool holds(const struct column *to, const struct column *from)
{
    return to->type == from->type && to->scale >= from->scale &&
           to->precision - to->scale >= from->precision - from->scale;
}

static struct reshape_step plan_step(const struct mapping *version, const struct mapping *shape, size_t column)
{
    const struct column *to = &shape->columns[column];
    const struct column_change *addition = find_addition(version, shape, column);
    struct reshape_step step = {.origin = NO_COLUMN, .fill.is_null = true};
    if (addition != NULL && addition->backfill != NULL && holds(to, addition->is)) {
        step.fill = *addition->backfill;
        if (to->type == COLUMN_NUMBER)
            step.fill.number = number_add_decimals(step.fill.number, to->scale - addition->is->scale);
    }
    size_t origin = addition == NULL && column < version->column_count ? version_origin(version, column) : NO_COLUMN;
    if (origin != NO_COLUMN && holds(to, &version_own(version)->columns[origin])) {
        step.origin = origin;
        step.added_decimals = to->scale - version_own(version)->columns[origin].scale;
    }
    return step;
}

reshaper *reshaper_new(const struct mapping *version, const struct mapping *shape)
{
    g_autofree reshaper *all = g_malloc(sizeof(reshaper) + shape->column_count * sizeof(struct reshape_step));
    bool same = version_own(version)->column_count == shape->column_count;
    all->shape = shape;
    for (size_t i = 0; i < shape->column_count; i++) {
        all->steps[i] = plan_step(version, shape, i);
        same &= all->steps[i].origin == i && all->steps[i].added_decimals == 0;
    }
    return same ? NULL : g_steal_pointer(&all);
}

static inline void take_step(const struct reshape_step *step, const struct value *own, struct value *value)
{
    *value = step->origin != NO_COLUMN ? own[step->origin] : step->fill;
    if (step->added_decimals > 0 && !value->is_null)
        value->number = number_add_decimals(value->number, step->added_decimals);
}

void reshape_row(const reshaper *steps, const struct value *own, struct value *values)
{
    for (size_t i = 0; i < steps->shape->column_count; i++)
        take_step(&steps->steps[i], own, &values[i]);
}

void reshape_key(const reshaper *steps, size_t key_count, const struct value *own, struct value *values)
{
    const size_t *key = steps->shape->key;
    for (size_t i = 0; i < MIN(key_count, steps->shape->key_count); i++)
        take_step(&steps->steps[key[i]], own, &values[key[i]]);
}
