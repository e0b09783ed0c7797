/* Redaction blanks raw bytes, which every mapping of the data set then reads. So a redacted field is blanked in every
 * record of its source, mapped or not, except those that another mapping's `where` shows to be of another record type;
 * and anything else that would read the blanks is refused. */
#include "schema/mapping_plan.h"

/* A mapping's field, seen from the outside. */
struct use {
    const struct draft *draft;
    const struct item *item;
};

static bool share_layout(struct use a, struct use b)
{
    return a.draft == b.draft || (a.draft->plan->layout->items->len == b.draft->plan->layout->items->len &&
                                  a.draft->plan->layout->length == b.draft->plan->layout->length &&
                                  g_strcmp0(a.draft->spec->copybook, b.draft->spec->copybook) == 0);
}

/* From the item's first entry to its last, in the tables that do not also hold `beside`, which may be NULL. */
static struct span span_of(const struct item *item, const struct item *beside)
{
    struct span bytes = {item->offset, item->offset + item->length};
    for (const struct item *table = item_table(item); table != NULL; table = item_table(table->parent)) {
        if (beside == NULL || !item_is_within(beside, table))
            bytes.end += (table->occurs_max - 1) * table->length;
    }
    return bytes;
}

/* Everywhere that the item can be, whatever the counts of the tables before it. */
static struct span reach_of(const struct layout *record, const struct item *item)
{
    struct span bytes = span_of(item, NULL);
    for (guint i = 0; item_moves(item) && i < item->index; i++) {
        const struct item *earlier = record->items->pdata[i];
        if (earlier->depends_on != NULL)
            bytes.start = MIN(bytes.start, earlier->offset);
    }
    return bytes;
}

static bool items_overlap(const struct layout *record, const struct item *a, const struct item *b)
{
    if (item_record(a) != item_record(b))
        return spans_overlap(reach_of(record, a), reach_of(record, b));
    return spans_overlap(span_of(a, b), span_of(b, a));
}

static bool uses_overlap(struct use a, struct use b)
{
    const struct layout *record = a.draft->plan->layout;
    if (share_layout(a, b))
        return items_overlap(record, a.item, record->items->pdata[b.item->index]);
    return spans_overlap(reach_of(record, a.item), reach_of(b.draft->plan->layout, b.item));
}

static bool is_hex(const char *value)
{
    return g_ascii_strncasecmp(value, "X'", 2) == 0;
}

static bool is_textual(const struct item *item)
{
    return item->kind == ITEM_TEXT || item->kind == ITEM_GROUP;
}

/* Errs toward yes. */
static bool may_be_equal(const struct item *field, const char *a, const char *b)
{
    if (is_hex(a) || is_hex(b))
        return is_hex(a) != is_hex(b) || g_ascii_strcasecmp(a, b) == 0;
    if (!is_textual(field))
        return g_ascii_strtod(a, NULL) == g_ascii_strtod(b, NULL);
    g_autofree char *left = g_strchomp(g_strdup(a));
    g_autofree char *right = g_strchomp(g_strdup(b));
    return strcmp(left, right) == 0;
}

/* Whether no record can pass both. */
static bool tests_exclude(const struct field_test *a, const struct field_test *b)
{
    if (a->negated)
        return !b->negated && tests_exclude(b, a);
    if (a->field->offset != b->field->offset || a->field->length != b->field->length ||
        a->field->scale != b->field->scale ||
        (a->field->kind != b->field->kind && !(is_textual(a->field) && is_textual(b->field))))
        return false;
    for (char *const *value = a->values; *value != NULL; value++) {
        if (b->negated && !g_strv_contains((const char *const *)b->values, *value))
            return false;
        for (char *const *other = b->values; !b->negated && *other != NULL; other++) {
            if (may_be_equal(a->field, *value, *other))
                return false;
        }
    }
    return true;
}

/* The test in the `where` of `other` that tells its records from those of `draft`, or NULL. */
static const struct field_test *find_telling_test(const struct draft *draft, const struct draft *other)
{
    const struct plan_rules *ours = &draft->plan->rules;
    const struct plan_rules *theirs = &other->plan->rules;
    for (size_t i = 0; i < ours->where_count; i++) {
        for (size_t j = 0; j < theirs->where_count; j++) {
            if (tests_exclude(&ours->where[i], &theirs->where[j]))
                return &theirs->where[j];
        }
    }
    return NULL;
}

static const struct field_test *test_of_branch(const struct plan_rules *rules, const struct item *branch)
{
    const struct field_rule *rule = rules_find(rules, branch);
    return rule != NULL && rule->when.field != NULL ? &rule->when : NULL;
}

/* Whether `when` rules never decode both items in one record. */
static bool branches_exclude(const struct plan_rules *rules, const struct item *a, const struct item *b)
{
    for (const struct item *left = rules_branch(rules, a); left != NULL; left = rules_branch(rules, left->parent)) {
        for (const struct item *right = rules_branch(rules, b); right != NULL;
             right = rules_branch(rules, right->parent)) {
            const struct field_test *first = test_of_branch(rules, left);
            const struct field_test *second = test_of_branch(rules, right);
            if (first != NULL && second != NULL
                    ? tests_exclude(first, second)
                    : (first != NULL && left->redefines == right) || (second != NULL && right->redefines == left))
                return true;
        }
    }
    return false;
}

static bool is_selected(const struct plan_rules *rules, const struct item *table, const struct item *member)
{
    bool names_members = false;
    for (size_t i = 0; i < rules->column_count; i++) {
        if (item_is_within(member, rules->columns[i]) || item_is_within(rules->columns[i], member))
            return true;
        names_members |= item_is_within(rules->columns[i], table);
    }
    return !names_members;
}

static bool is_named(const struct plan_rules *rules, const struct item *branch)
{
    for (size_t i = 0; i < rules->column_count; i++) {
        if (item_is_within(rules->columns[i], branch))
            return true;
    }
    return test_of_branch(rules, branch) != NULL;
}

static void list_fields(const struct plan_rules *rules, const struct item *column, const struct item *item,
                        GPtrArray *reads)
{
    const struct field_rule *own = rules_find(rules, item);
    struct field_rule inherited = rules_inherited(rules, item);
    if (inherited.drop || inherited.redacted || !is_selected(rules, column, item))
        return;
    if (item->kind != ITEM_GROUP || (own != NULL && (own->as_bytes || own->as_text || own->date_format != NULL))) {
        if (item->name != NULL)
            g_ptr_array_add(reads, (gpointer)item);
        return;
    }
    for (const struct item *child = item->first_child; child != NULL; child = child->next_sibling) {
        if (child->redefines == NULL || is_named(rules, child))
            list_fields(rules, column, child, reads);
    }
}

GPtrArray *mapping_plan_reads(const struct mapping_plan *owner)
{
    const struct plan_rules *rules = &owner->rules;
    GPtrArray *reads = g_ptr_array_new();
    for (size_t i = 0; i < plan_column_count(owner->row); i++)
        list_fields(rules, plan_column_item(owner->row, i), plan_column_item(owner->row, i), reads);
    for (size_t i = 0; i < rules->where_count; i++)
        g_ptr_array_add(reads, (gpointer)rules->where[i].field);
    for (size_t i = 0; i < rules->field_count; i++) {
        if (rules->fields[i].when.field != NULL)
            g_ptr_array_add(reads, (gpointer)rules->fields[i].when.field);
    }
    const struct item *record = item_record(plan_column_item(owner->row, 0));
    for (guint i = 0; i < owner->layout->items->len; i++) {
        const struct item *table = owner->layout->items->pdata[i];
        if (table->depends_on != NULL && item_record(table) == record)
            g_ptr_array_add(reads, (gpointer)table->depends_on);
    }
    return reads;
}

/* What `reader` needs of the redacted bytes, or NULL. */
static const struct item *find_clash(struct use redacted, const struct draft *reader)
{
    g_autoptr(GPtrArray) reads = mapping_plan_reads(reader->plan);
    for (guint i = 0; i < reads->len; i++) {
        struct use read = {reader, reads->pdata[i]};
        if (uses_overlap(redacted, read) &&
            !(reader == redacted.draft && branches_exclude(&reader->plan->rules, redacted.item, read.item)))
            return read.item;
    }
    return NULL;
}

/* Whether `item`, of another mapping, is the redacted field or lies in it. */
static bool is_same_field(struct use redacted, const struct item *item)
{
    for (; item != NULL; item = item->parent) {
        if (item->offset == redacted.item->offset && g_strcmp0(item->name, redacted.item->name) == 0)
            return true;
    }
    return false;
}

static bool refuse_clash(struct use redacted, struct use read, struct error *err)
{
    error_set(err, ERROR_CONFIG, "mapping \"%s\" redacts %s, but mapping \"%s\" reads those bytes as %s",
              redacted.draft->spec->name, item_name(redacted.item), read.draft->spec->name, item_name(read.item));
    return error_set_hint(err,
                          "Capture blanks them for every reader. Redact or drop %s too, unless a key, a test or a "
                          "table's count needs it. If it belongs to another record type, tell the two apart by one "
                          "field's values, with \"%s\".",
                          item_name(read.item), redacted.draft == read.draft ? "when" : "where");
}

static const struct item *first_definition(const struct item *item)
{
    return item->redefines != NULL ? item->redefines : item;
}

/* Whether the mapping's columns come from another definition of storage that holds the item, and not from its own. */
static bool reads_other_branch(const plan *row, const struct item *item)
{
    for (; item->parent != NULL; item = item->parent) {
        bool reads_own = false;
        bool reads_other = false;
        for (size_t i = 0; i < plan_column_count(row); i++) {
            for (const struct item *group = plan_column_item(row, i); group != NULL; group = group->parent) {
                reads_own |= group == item;
                reads_other |= group != item && first_definition(group) == first_definition(item);
            }
        }
        if (reads_other && !reads_own)
            return true;
    }
    return false;
}

static bool has_same_field(struct use redacted, const struct mapping_plan *other)
{
    for (guint i = 0; i < other->layout->items->len; i++) {
        const struct item *item = other->layout->items->pdata[i];
        if (is_same_field(redacted, item) && !reads_other_branch(other->row, item))
            return true;
    }
    return false;
}

/* Another record type is left alone, unless it has the same field and does not read it. */
static bool settle(struct use redacted, const struct draft *other, struct error *err)
{
    const struct item *clash = find_clash(redacted, other);
    const struct field_test *telling = other != redacted.draft ? find_telling_test(redacted.draft, other) : NULL;
    if (clash != NULL && (telling == NULL || is_same_field(redacted, clash)))
        return refuse_clash(redacted, (struct use){other, clash}, err);
    if (other == redacted.draft)
        return true;
    if (telling == NULL || (clash == NULL && has_same_field(redacted, other->plan))) {
        struct span bytes = reach_of(redacted.draft->plan->layout, redacted.item);
        g_array_append_val(other->plan->blanked, bytes);
        return true;
    }
    struct spared_records spared = {redacted.item, test_compile(other->plan, telling, err)};
    g_array_append_val(redacted.draft->plan->spared, spared);
    return spared.test != NULL;
}

static bool check_sequence_field(struct use redacted, struct error *err)
{
    const struct dbd_segment *segment = redacted.draft->spec->segment;
    if (segment == NULL || segment->key == NULL ||
        !mapping_redacts_key(redacted.draft->mapping, segment->key->offset, segment->key->length))
        return true;
    return error_set(err, ERROR_CONFIG, "mapping \"%s\" cannot redact bytes of %s: it is the key of segment %s",
                     redacted.draft->spec->name, segment->key->name, segment->name);
}

bool drafts_plan_redaction(struct draft *drafts, size_t count, struct error *err)
{
    for (const struct draft *draft = drafts; draft < drafts + count; draft++) {
        const struct plan_rules *rules = &draft->plan->rules;
        for (size_t i = 0; i < rules->field_count; i++) {
            struct use redacted = {draft, rules->fields[i].item};
            if (!rules->fields[i].redacted)
                continue;
            draft->plan->redacts = true;
            if (!check_sequence_field(redacted, err))
                return false;
            for (const struct draft *other = drafts; other < drafts + count; other++) {
                if (strcmp(other->mapping->source, draft->mapping->source) == 0 && !settle(redacted, other, err))
                    return false;
            }
        }
    }
    return true;
}

bool mapping_plan_blanks(const struct mapping_plan *owner, const struct item *item)
{
    const struct plan_rules *rules = &owner->rules;
    for (const struct field_rule *rule = rules->fields; rule < rules->fields + rules->field_count; rule++) {
        if (rule->redacted && items_overlap(owner->layout, rule->item, item) &&
            !branches_exclude(rules, rule->item, item))
            return true;
    }
    for (guint i = 0; i < owner->blanked->len; i++) {
        if (spans_overlap(g_array_index(owner->blanked, struct span, i), reach_of(owner->layout, item)))
            return true;
    }
    return false;
}

bool mapping_redacts(const struct mapping *mapping)
{
    return mapping->plan->redacts;
}

bool mapping_redacts_key(const struct mapping *mapping, size_t key_start, size_t key_length)
{
    const struct plan_rules *rules = &mapping->plan->rules;
    for (const struct field_rule *rule = rules->fields; rule < rules->fields + rules->field_count; rule++) {
        if (rule->redacted && key_length > 0 &&
            spans_overlap(span_of(rule->item, NULL), (struct span){key_start, key_start + key_length}))
            return true;
    }
    return false;
}

struct blanking {
    const struct mapping_plan *owner;
    uint8_t *image;
    size_t length;
};

static bool is_spared(const struct blanking *record, const struct item *item)
{
    const GArray *all = record->owner->spared;
    for (guint i = 0; i < all->len; i++) {
        const struct spared_records *spared = &g_array_index(all, struct spared_records, i);
        struct error unknown;
        if (item_is_within(item, spared->item) &&
            plan_match(spared->test, (struct bytes){record->image, record->length}, &unknown) == MATCH_YES)
            return true;
    }
    return false;
}

/* What is a table's count to this mapping may be anything in another record type. */
static bool is_rest_spared(const struct blanking *record, const struct item *table)
{
    const struct plan_rules *rules = &record->owner->rules;
    for (const struct field_rule *rule = rules->fields; rule < rules->fields + rules->field_count; rule++) {
        if (rule->redacted && span_of(rule->item, NULL).end > table->offset && !is_spared(record, rule->item))
            return false;
    }
    return true;
}

/* `item` is redacted, or else a table whose count is invalid. */
static void blank(const struct item *item, size_t offset, size_t length, void *context)
{
    const struct blanking *record = context;
    if (record->owner->spared->len > 0 &&
        (rules_inherited(&record->owner->rules, item).redacted ? is_spared(record, item)
                                                               : is_rest_spared(record, item)))
        return;
    memset(record->image + offset, codepage_space(record->owner->rules.codepage), length);
}

void mapping_redact(const struct mapping *mapping, uint8_t *image, size_t length)
{
    struct blanking record = {mapping->plan, image, length};
    if (mapping->plan->redacts)
        plan_visit_redacted(mapping->plan->row, (struct bytes){image, length}, blank, &record);
}
