#include "schema/dbd_layout.h"

#include "schema/layout_build.h"

const codepage *dbd_codepage(const struct dbd_segment *segment, const codepage *chosen, struct error *err)
{
    if (chosen != NULL)
        return chosen;
    const codepage *page = codepage_find(segment->encoding != NULL ? segment->encoding : CODEPAGE_DEFAULT, err);
    if (page == NULL)
        error_add_context(err, "in the ENCODING of segment %s", segment->name);
    return page;
}

/* A layout has one code page, so a field in another stays bytes, unless that is Unicode. */
static enum item_kind text_kind(const struct dbd_segment *segment, const struct dbd_field *field)
{
    if (field->encoding == NULL ||
        g_ascii_strcasecmp(field->encoding, segment->encoding != NULL ? segment->encoding : "Cp1047") == 0)
        return ITEM_TEXT;
    if (g_ascii_strcasecmp(field->encoding, "UTF-8") == 0)
        return ITEM_UTF8;
    return g_ascii_strcasecmp(field->encoding, "UTF-16BE") == 0 && field->length % 2 == 0 ? ITEM_NATIONAL : ITEM_BYTES;
}

struct item dbd_field_item(const struct dbd_segment *segment, const struct dbd_field *field)
{
    bool is_decimal = field->storage == DBD_PACKED || field->storage == DBD_ZONED;
    struct item item = {.name = field->name,
                        .kind = ITEM_BYTES,
                        .offset = field->offset,
                        .length = field->length,
                        .digits = is_decimal ? field->precision : 0,
                        .scale = is_decimal ? field->scale : 0,
                        .is_signed = field->is_signed,
                        .line = field->line};
    if (is_decimal)
        item.kind = field->storage == DBD_PACKED ? ITEM_PACKED : ITEM_ZONED;
    else if (field->storage == DBD_INTEGER)
        item.kind = ITEM_BINARY;
    else if (field->storage == DBD_TEXT)
        item.kind = text_kind(segment, field);
    return item;
}

char *dbd_date_format(const struct dbd_field *field)
{
    static const struct {
        const char *java, *ours;
    } parts[] = {{"yyyy", "%Y"}, {"MM", "%m"}, {"MMM", "%b"}, {"dd", "%d"},  {"DDD", "%j"},
                 {"HH", "%H"},   {"mm", "%M"}, {"ss", "%S"},  {"SSS", "%f"}, {"SSSSSS", "%f"}};
    if (field->pattern == NULL || field->storage != DBD_TEXT ||
        (field->time != DBD_DATE && field->time != DBD_TIMESTAMP))
        return NULL;
    g_autoptr(GString) format = g_string_new(NULL);
    bool is_quoted = false;
    for (const char *at = field->pattern; *at != '\0';) {
        if (*at == '\'' || is_quoted || !g_ascii_isalpha(*at)) {
            is_quoted ^= *at == '\'';
            if (*at != '\'')
                g_string_append_c(format, *at);
            at++;
            continue;
        }
        size_t run = strspn(at, (char[]){*at, '\0'});
        size_t i = 0;
        while (i < G_N_ELEMENTS(parts) && (*parts[i].java != *at || strlen(parts[i].java) != run))
            i++;
        if (i == G_N_ELEMENTS(parts))
            return NULL;
        g_string_append(format, parts[i].ours);
        at += run;
    }
    bool has_day = strstr(field->pattern, "DDD") != NULL ||
                   (strstr(field->pattern, "MM") != NULL && strstr(field->pattern, "dd") != NULL);
    bool is_date = has_day && strstr(field->pattern, "yyyy") != NULL && strchr(field->pattern, '%') == NULL;
    return is_date ? g_strdup(format->str) : NULL;
}

struct building {
    const struct dbd_segment *segment;
    struct layout *record;
    GHashTable *members; /* a field, or NULL for the segment, to the array of its fields */
    GHashTable *items;   /* a field to its item */
};

static gint by_offset(gconstpointer a, gconstpointer b)
{
    size_t left = (*(const struct dbd_field *const *)a)->offset;
    size_t right = (*(const struct dbd_field *const *)b)->offset;
    return (left > right) - (left < right);
}

static struct item *add_item(struct building *build, struct item *group, const struct dbd_field *field)
{
    struct item fields = dbd_field_item(build->segment, field);
    g_autofree char *name = g_ascii_strup(field->name, -1);
    fields.name = g_string_chunk_insert(build->record->strings, name);
    fields.level = group->level + 1;
    if (g_hash_table_contains(build->members, field))
        fields.kind = ITEM_GROUP;
    if (field->storage == DBD_ARRAY) {
        fields.length /= field->max_occurs;
        fields.occurs_min = field->min_occurs;
        fields.occurs_max = field->max_occurs;
        fields.depends_on = g_hash_table_lookup(build->items, field->depends_on);
    }
    for (const struct item *first = group->first_child; field->is_alternative && first != NULL;
         first = first->next_sibling) {
        if (first->redefines == NULL && first->offset <= field->offset &&
            field->offset < first->offset + item_extent(first))
            fields.redefines = first;
    }
    struct item *item = layout_append(build->record, group, &fields);
    g_hash_table_insert(build->items, (gpointer)field, item);
    return item;
}

/* A DBD may give an array more bytes than its entries take, and the entries lie end to end. */
static void fit_entry(struct item *array)
{
    size_t end = array->offset;
    for (const struct item *member = array->first_child; member != NULL; member = member->next_sibling)
        end = MAX(end, member->offset + item_extent(member));
    array->length = end - array->offset;
}

static bool add_members(struct building *build, struct item *group, const struct dbd_field *owner, bool *moves,
                        struct error *err)
{
    GPtrArray *members = g_hash_table_lookup(build->members, owner);
    g_ptr_array_sort(members, by_offset);
    for (guint i = 0; i < members->len; i++) {
        const struct dbd_field *field = members->pdata[i];
        struct item *item = add_item(build, group, field);
        item->moves = *moves;
        if (item->kind == ITEM_GROUP && !add_members(build, item, field, moves, err))
            return false;
        if (item->kind == ITEM_GROUP && item->occurs_max > 0)
            fit_entry(item);
        if (field->depends_on == NULL)
            continue;
        const struct item *count = item->depends_on;
        if (count == NULL || count->scale != 0 || !item_is_in_reach(count, item) || item->redefines != NULL ||
            (count->kind != ITEM_BINARY && count->kind != ITEM_PACKED && count->kind != ITEM_ZONED) ||
            item_extent(item) != field->length) {
            error_set(err, ERROR_CONFIG,
                      "array %s, at line %d of the DBD, needs a whole number before it as its "
                      "count, and MAXBYTES that its entries fill exactly",
                      field->name, field->line);
            return error_set_hint(err, "Correct the DBD, or give the segment a copybook.");
        }
        *moves = true;
    }
    return true;
}

struct layout *dbd_layout(const struct dbd_segment *segment, struct error *err)
{
    g_autofree char *name = g_strconcat(segment->name, "-SEGMENT", NULL); /* a field may have the segment's own name */
    g_autoptr(layout) record = layout_new(name, segment->max_length);
    g_autoptr(GHashTable) members = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) items = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(members, NULL, g_ptr_array_new());
    for (size_t i = 0; i < segment->field_count; i++) {
        const struct dbd_field *parent = segment->fields[i]->parent;
        if (!g_hash_table_contains(members, parent))
            g_hash_table_insert(members, (gpointer)parent, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(members, parent), segment->fields[i]);
    }
    struct building build = {segment, record, members, items};
    bool moves = false;
    return add_members(&build, record->root->first_child, NULL, &moves, err) ? g_steal_pointer(&record) : NULL;
}
