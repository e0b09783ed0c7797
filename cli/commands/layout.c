#include <stdio.h>

#include "cli/command.h"
#include "cli/pipeline.h"
#include "cli/setup/descriptions.h"
#include "schema/mapping_layout.h"

struct request {
    gboolean as_json;
    const char *only;   /* a mapping or segment, or NULL */
    bool shows_address; /* a lone copybook says nothing of keys */
};

static char *describe_column_type(const struct column *column)
{
    static const char *const names[] = {
        [COLUMN_TEXT] = "text",           [COLUMN_FLOAT] = "float", [COLUMN_DATE] = "date",
        [COLUMN_TIMESTAMP] = "timestamp", [COLUMN_BYTES] = "bytes", [COLUMN_JSON] = "json"};
    return column->type == COLUMN_NUMBER ? g_strdup_printf("numeric(%d,%d)", column->precision, column->scale)
                                         : g_strdup(names[column->type]);
}

static void add_column(json_t *entry, const struct mapping *mapping, size_t column)
{
    g_autofree char *type = describe_column_type(&mapping->columns[column]);
    bool is_key = false;
    for (size_t i = 0; i < mapping->key_count; i++)
        is_key |= mapping->key[i] == column && mapping->identity != IDENTITY_NONE;
    json_object_update_new(
        entry, json_pack("{ss ss sb}", "column", mapping->columns[column].name, "column_type", type, "key", is_key));
}

static json_t *describe_item(const struct mapping *mapping, const struct item *item)
{
    g_autofree char *type = item_describe_type(item);
    int depth = 0;
    for (const struct item *group = item->parent; group->parent != NULL; group = group->parent)
        depth++;
    json_t *entry =
        json_pack("{ss ss si si sI sI ss}", "mapping", mapping->name, "field", item_name(item), "level", item->level,
                  "depth", depth, "offset", (json_int_t)item->offset, "length", (json_int_t)item->length, "type", type);
    if (item->occurs_max > 0)
        json_object_set_new(entry, "occurs", json_integer((json_int_t)item->occurs_max));
    if (item->depends_on != NULL)
        json_object_set_new(entry, "depending_on", json_string(item_name(item->depends_on)));
    if (item->redefines != NULL)
        json_object_set_new(entry, "redefines", json_string(item_name(item->redefines)));
    if (item_moves(item))
        json_object_set_new(entry, "moves", json_true());
    return entry;
}

/* An entry for each column that is no field, then one for each item. */
static json_t *describe_mapping(const struct mapping *mapping, const struct request *request)
{
    const GPtrArray *items = mapping_layout(mapping)->items;
    g_autofree size_t *column_after = g_new0(size_t, items->len); /* one more than each item's column */
    json_t *entries = json_array();
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct item *item = mapping_column_item(mapping, i);
        if (item != NULL) {
            column_after[item->index] = i + 1;
        } else if (request->shows_address) {
            json_array_append_new(entries, json_pack("{ss}", "mapping", mapping->name));
            add_column(json_array_get(entries, json_array_size(entries) - 1), mapping, i);
        }
    }
    for (guint i = 1; i < items->len; i++) {
        const struct item *item = items->pdata[i];
        if (item->name == NULL && item->parent->parent == NULL && item->kind == ITEM_GROUP)
            continue;
        json_t *entry = describe_item(mapping, item);
        if (column_after[i] > 0)
            add_column(entry, mapping, column_after[i] - 1);
        json_array_append_new(entries, entry);
    }
    return entries;
}

enum { CELLS = 5 };

static char **format_entry(const json_t *entry)
{
    char **cells = g_new0(char *, CELLS + 1);
    bool is_field = json_object_get(entry, "field") != NULL;
    GString *type = g_string_new(json_member_text(entry, "type"));
    if (json_object_get(entry, "occurs") != NULL)
        g_string_append_printf(type, " OCCURS %d", (int)json_member_integer(entry, "occurs"));
    if (json_object_get(entry, "depending_on") != NULL)
        g_string_append_printf(type, " DEPENDING ON %s", json_member_text(entry, "depending_on"));
    if (json_object_get(entry, "redefines") != NULL)
        g_string_append_printf(type, " REDEFINES %s", json_member_text(entry, "redefines"));
    cells[0] = is_field ? g_strdup_printf("%s%d", json_object_get(entry, "moves") != NULL ? "<=" : "",
                                          (int)json_member_integer(entry, "offset"))
                        : g_strdup("");
    cells[1] = is_field ? g_strdup_printf("%d", (int)json_member_integer(entry, "length")) : g_strdup("");
    cells[2] = g_strdup_printf("%*s%s", 2 * (int)json_member_integer(entry, "depth"), "",
                               is_field ? json_member_text(entry, "field") : "(from the log's key)");
    cells[3] = g_string_free(type, FALSE);
    cells[4] = g_strconcat(json_member_text(entry, "column"), " ", json_member_text(entry, "column_type"),
                           json_is_true(json_object_get(entry, "key")) ? " key" : "", NULL);
    return cells;
}

static void print_table(const json_t *entries)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_add(rows, g_strsplit("OFFSET LENGTH FIELD TYPE COLUMN", " ", -1));
    for (size_t i = 0; i < json_array_size(entries); i++)
        g_ptr_array_add(rows, format_entry(json_array_get(entries, i)));
    int widths[CELLS] = {0};
    for (guint i = 0; i < rows->len * CELLS; i++)
        widths[i % CELLS] = MAX(widths[i % CELLS], (int)strlen(((char **)rows->pdata[i / CELLS])[i % CELLS]));
    for (guint i = 0; i < rows->len; i++) {
        char **cells = rows->pdata[i];
        g_autofree char *line = g_strdup_printf("%*s  %*s  %-*s  %-*s  %s", widths[0], cells[0], widths[1], cells[1],
                                                widths[2], cells[2], widths[3], cells[3], cells[4]);
        puts(g_strchomp(line));
    }
}

static void print_mapping(const struct mapping *mapping, const struct request *request, bool is_first)
{
    g_autoptr(json_t) entries = describe_mapping(mapping, request);
    if (request->as_json) {
        for (size_t i = 0; i < json_array_size(entries); i++)
            command_print_json(json_array_get(entries, i));
        return;
    }
    printf("%s%s: ", is_first ? "" : "\n", mapping->name);
    if (*mapping->source != '\0')
        printf("%s, %s, ", mapping->source, codepage_name(mapping_codepage(mapping)));
    printf("%s%zu bytes%s\n", mapping_is_variable(mapping) ? "up to " : "", mapping_record_length(mapping),
           mapping->identity == IDENTITY_NONE ? "; no unique key, so its table is a history of changes" : "");
    print_table(entries);
}

static bool print_mappings(struct mapping *const *mappings, size_t count, const struct request *request,
                           struct error *err)
{
    size_t printed = 0;
    for (size_t i = 0; i < count; i++) {
        if (request->only == NULL || g_ascii_strcasecmp(request->only, mappings[i]->name) == 0)
            print_mapping(mappings[i], request, printed++ == 0);
    }
    return printed > 0 || error_set(err, ERROR_CONFIG, "there is no mapping or segment \"%s\" to list", request->only);
}

static bool list(const char *path, enum description_kind kind, char **overrides, struct request *request,
                 struct error *err)
{
    request->shows_address = kind != DESCRIPTION_COPYBOOK;
    if (kind == DESCRIPTION_UNKNOWN) {
        g_autoptr(pipeline) loaded = pipeline_load(path, overrides, err);
        if (loaded == NULL && !g_str_has_suffix(path, "ml"))
            error_add_context(err, "reading \"%s\" as a pipeline file; for another kind, use --copybook or --dbd",
                              path);
        return loaded != NULL && print_mappings(loaded->mappings, loaded->mapping_count, request, err);
    }
    g_autoptr(GPtrArray) mappings = mapping_list_new();
    g_autoptr(dbd) database = kind == DESCRIPTION_DBD ? dbd_load(path, err) : NULL;
    bool built = kind == DESCRIPTION_DBD ? database != NULL && mapping_list_add_segments(mappings, database, NULL, err)
                                         : mapping_list_add_copybook(mappings, path, err);
    return built && print_mappings((struct mapping **)mappings->pdata, mappings->len, request, err);
}

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    struct request request = {0};
    g_autofree char *copybook = NULL;
    g_autofree char *database = NULL;
    const GOptionEntry options[] = {
        {"copybook", 0, 0, G_OPTION_ARG_FILENAME, &copybook, "List a copybook instead of a pipeline", "FILE"},
        {"dbd", 0, 0, G_OPTION_ARG_FILENAME, &database, "List a DBD's own fields instead of a pipeline", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &request.as_json, "Print a line of JSON for each field", NULL},
        G_OPTION_ENTRY_NULL};
    g_auto(arguments) parsed = {0};
    if (!command_parse(command, argc, argv, options, 1, 3, &parsed, err))
        return false;
    char **operand = parsed.operands;
    if (strcmp(*operand++, "list") != 0) {
        error_set(err, ERROR_CONFIG, "\"layout %s\" is not supported by this version of ironwake", parsed.operands[0]);
        return error_set_hint(err, "Run \"ironwake layout list PIPELINE\".");
    }
    const char *path = copybook != NULL ? copybook : database != NULL ? database : *operand++;
    if (path == NULL || (copybook != NULL && database != NULL) || g_strv_length(operand) > 1)
        return error_set(err, ERROR_CONFIG, "\"layout list\" takes one pipeline file, --copybook FILE or --dbd FILE");
    request.only = *operand;
    enum description_kind kind = copybook != NULL   ? DESCRIPTION_COPYBOOK
                                 : database != NULL ? DESCRIPTION_DBD
                                                    : description_kind_of(path);
    return list(path, kind, parsed.overrides, &request, err);
}

const struct command layout_command = {
    .name = "layout",
    .operands = "list PIPELINE|FILE [MAPPING]",
    .summary = "List the fields of a pipeline, copybook or DBD, with their offsets, types and columns",
    .examples = "  ironwake layout list bank.yaml accounts\n"
                "  ironwake layout list --copybook account.cpy --json\n"
                "  ironwake layout list --dbd AUTHDB.dbd\n",
    .run = run,
};
