#include "simulate/record.h"

#define POOL_MOST_VALUES 4096
#define POOL_MOST_BYTES (2 << 20) /* of all a layout's pools */
#define SPOILT_BYTE 0xEE          /* no digit in zoned or packed decimal */
#define NEVER_CHANGES 32

/* Where a field's value, or a table's count, comes from in each version. */
struct draw {
    uint64_t seed;
    int change_shift; /* it changes every 2^shift versions */
};

/* A field or a table. The steps of a table's entry follow it. */
struct step {
    const struct item *item;
    struct draw draw;
    size_t pool_at;                /* a field's values, in `pools` */
    bool is_table, is_counter;     /* a counter has one value in all the entries that it lies in */
    uint32_t least_count, choices; /* tables and counters */
    size_t entry_steps;            /* tables */
};

struct fixed_value {
    const struct item *item;
    size_t value_at; /* in `pools` */
};

struct record_maker {
    struct record_recipe recipe;
    struct alphabet alphabet;
    GArray *steps, *fixed;
    struct buffer pools;
    uint32_t pool_values;
    size_t length;
    const struct item *spoilt;
};

const struct field_rule *record_rule_of(const struct plan_rules *rules, const struct item *item)
{
    for (size_t i = 0; i < rules->field_count; i++) {
        if (rules->fields[i].item == item)
            return &rules->fields[i];
    }
    return NULL;
}

bool record_has_counter(const struct layout *record, const struct item *item)
{
    for (guint i = 0; i < record->items->len; i++) {
        if (((const struct item *)record->items->pdata[i])->depends_on == item)
            return true;
    }
    return false;
}

void record_fill_pool(const struct item *item, const struct plan_rules *rules, const struct alphabet *alphabet,
                      uint64_t seed, size_t count, struct buffer *pool)
{
    const struct field_rule *rule = record_rule_of(rules, item);
    struct item stored = *item;
    if (rule != NULL && rule->as_text)
        stored.kind = ITEM_TEXT;
    struct random dice = {random_hash(seed, item->index), 0};
    for (size_t i = 0; i < count; i++) {
        uint8_t *value = buffer_extend(pool, item->length);
        if (rule != NULL && rule->date_format != NULL)
            field_write_random_date(&stored, alphabet, rule->date_format, &dice, value);
        else
            field_write_random(&stored, alphabet, &dice, value);
    }
}

static bool overlaps(const struct item *item, size_t offset, size_t length)
{
    return item->offset < offset + length && offset < item->offset + item_extent(item);
}

bool record_maker_fixes(const record_maker *maker, const struct item *item)
{
    for (guint i = 0; i < maker->fixed->len; i++) {
        const struct item *fixed = g_array_index(maker->fixed, struct fixed_value, i).item;
        if (overlaps(item, fixed->offset, fixed->length))
            return true;
    }
    return false;
}

static void fix_value(record_maker *maker, const struct field_test *test)
{
    if (test->negated || test->values[0] == NULL)
        return;
    struct fixed_value fixed = {test->field, maker->pools.length};
    field_write_literal(test->field, &maker->alphabet, test->values[0],
                        buffer_extend(&maker->pools, test->field->length));
    g_array_append_val(maker->fixed, fixed);
}

/* How much the rules ask for one definition of some storage: 0 not at all. */
static int demand_for(const struct record_recipe *recipe, const struct item *definition)
{
    const struct plan_rules *rules = recipe->rules;
    if (recipe->branch != NULL && item_is_within(recipe->branch->item, definition))
        return 3;
    if (definition == rules->record)
        return 2;
    for (size_t i = 0; i < rules->column_count; i++) {
        if (item_is_within(rules->columns[i], definition))
            return 1;
    }
    return 0;
}

/* Only one definition of the same bytes can be valid. */
static const struct item *chosen_definition(const struct record_recipe *recipe, const struct item *first)
{
    const struct item *chosen = first;
    for (const struct item *other = first->parent->first_child; other != NULL; other = other->next_sibling) {
        if (other->redefines == first && other->level != 66 && demand_for(recipe, other) > demand_for(recipe, chosen))
            chosen = other;
    }
    return chosen;
}

static struct draw draw_for(const record_maker *maker, const struct item *item)
{
    bool in_key = overlaps(item, maker->recipe.key_offset, maker->recipe.key_length);
    return (struct draw){random_hash(maker->recipe.seed, item->index), in_key ? NEVER_CHANGES : (int)item->index % 4};
}

/* Gives `step` the counts that suit every table that depends on `counter`. */
static void set_counts(const record_maker *maker, const struct item *counter, struct step *step)
{
    const GPtrArray *items = maker->recipe.layout->items;
    size_t least = 0, most = SIZE_MAX;
    for (guint i = 0; i < items->len; i++) {
        const struct item *table = items->pdata[i];
        if (table->depends_on == counter) {
            least = MAX(least, table->occurs_min);
            most = MIN(most, table->occurs_max);
        }
    }
    size_t limit = 1;
    for (int digits = field_free_digits(counter, 9); digits > 0; digits--)
        limit *= 10;
    most = MIN(most, limit - 1);
    step->least_count = (uint32_t)MIN(least, most);
    step->choices = (uint32_t)MIN(most - step->least_count + 1, maker->pool_values);
    step->draw = draw_for(maker, counter);
}

static void add_field(record_maker *maker, const struct item *item)
{
    struct step step = {item, draw_for(maker, item), maker->pools.length, .choices = maker->pool_values};
    step.is_counter = field_is_number(item) && record_has_counter(maker->recipe.layout, item);
    if (step.is_counter) {
        set_counts(maker, item, &step);
        for (uint32_t i = 0; i < step.choices; i++)
            field_write_number(item, &maker->alphabet, step.least_count + i, false,
                               buffer_extend(&maker->pools, item->length));
    } else {
        record_fill_pool(item, maker->recipe.rules, &maker->alphabet, maker->recipe.seed, step.choices, &maker->pools);
    }
    g_array_append_val(maker->steps, step);

    bool is_decimal = item->kind == ITEM_PACKED || item->kind == ITEM_ZONED;
    if (maker->spoilt == NULL && is_decimal && item->name != NULL && !step.is_counter && item_table(item) == NULL &&
        step.draw.change_shift != NEVER_CHANGES && !item_moves(item) && !record_maker_fixes(maker, item))
        maker->spoilt = item;
}

static void add_steps(record_maker *maker, const struct item *item)
{
    guint table_at = maker->steps->len;
    if (item->occurs_max > 0) {
        struct step table = {item, .is_table = true, .least_count = (uint32_t)item->occurs_max, .choices = 1};
        if (item->depends_on != NULL)
            set_counts(maker, item->depends_on, &table);
        g_array_append_val(maker->steps, table);
    }
    const struct field_rule *rule = record_rule_of(maker->recipe.rules, item);
    if (item->kind != ITEM_GROUP || (rule != NULL && (rule->date_format != NULL || rule->as_text))) {
        if (item->name != NULL || item->kind != ITEM_TEXT)
            add_field(maker, item);
    } else {
        for (const struct item *child = item->first_child; child != NULL; child = child->next_sibling) {
            if (child->redefines == NULL)
                add_steps(maker, chosen_definition(&maker->recipe, child));
        }
    }
    if (item->occurs_max > 0)
        g_array_index(maker->steps, struct step, table_at).entry_steps = maker->steps->len - table_at - 1;
}

record_maker *record_maker_new(const struct record_recipe *recipe)
{
    record_maker *maker = g_new0(record_maker, 1);
    maker->recipe = *recipe;
    maker->steps = g_array_new(false, false, sizeof(struct step));
    maker->fixed = g_array_new(false, false, sizeof(struct fixed_value));
    maker->pool_values = (uint32_t)CLAMP(POOL_MOST_BYTES / MAX(recipe->layout->length, 1), 1, POOL_MOST_VALUES);
    alphabet_init(&maker->alphabet, recipe->rules->codepage);
    if (recipe->branch != NULL)
        fix_value(maker, &recipe->branch->when);
    for (size_t i = 0; i < recipe->rules->where_count; i++)
        fix_value(maker, &recipe->rules->where[i]);

    const struct item *record = recipe->layout->root->first_child;
    record = chosen_definition(recipe, record->redefines != NULL ? record->redefines : record);
    maker->length = MAX(item_extent(record), recipe->key_offset + recipe->key_length);
    add_steps(maker, record);
    return maker;
}

void record_maker_free(record_maker *maker)
{
    g_array_unref(maker->steps);
    g_array_unref(maker->fixed);
    buffer_free(&maker->pools);
    g_free(maker);
}

bool record_maker_can_spoil(const record_maker *maker)
{
    return maker->spoilt != NULL;
}

struct making {
    const record_maker *maker;
    uint64_t row, version;
    uint8_t *out;
    ptrdiff_t shift; /* from an item's offset to its place in this entry of this record */
};

static uint32_t choose(const struct making *making, const struct step *step, uint64_t entry)
{
    uint64_t bits =
        random_hash(step->draw.seed + entry, making->row << 32 | making->version >> step->draw.change_shift);
    return (uint32_t)((bits >> 32) * step->choices >> 32);
}

static void run_steps(struct making *making, const struct step *step, size_t step_count, uint64_t entry)
{
    for (const struct step *end = step + step_count; step < end; step++) {
        const struct item *item = step->item;
        if (!step->is_table) {
            size_t value_at = step->pool_at + choose(making, step, step->is_counter ? 0 : entry) * item->length;
            memcpy(making->out + (item->offset + making->shift), making->maker->pools.data + value_at, item->length);
            continue;
        }
        size_t count = step->least_count + choose(making, step, 0);
        for (size_t i = 0; i < count; i++) {
            run_steps(making, step + 1, step->entry_steps, random_hash(entry, i));
            making->shift += (ptrdiff_t)item->length;
        }
        making->shift -=
            (ptrdiff_t)(item->length * (making->maker->recipe.rules->full_tables ? count : item->occurs_max));
        step += step->entry_steps;
    }
}

size_t record_make(const record_maker *maker, uint32_t row, uint32_t version, uint8_t *out, size_t room)
{
    struct making making = {maker, row, version, out, 0};
    memset(out, maker->alphabet.letters[' '], room);
    run_steps(&making, (const struct step *)maker->steps->data, maker->steps->len, 0);
    for (guint i = 0; i < maker->fixed->len; i++) {
        const struct fixed_value *fixed = &g_array_index(maker->fixed, struct fixed_value, i);
        memcpy(out + fixed->item->offset, maker->pools.data + fixed->value_at, fixed->item->length);
    }
    uint64_t fate = random_hash(maker->recipe.seed, (uint64_t)row << 32 | version);
    if (maker->spoilt != NULL && random_within_percent(fate, maker->recipe.invalid_percent))
        memset(out + maker->spoilt->offset, SPOILT_BYTE, maker->spoilt->length);
    return maker->length + making.shift;
}
