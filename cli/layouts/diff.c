#include <stdio.h>

#include "apply/layouts/layouts.h"
#include "apply/layouts/outlook.h"
#include "cli/command.h"
#include "cli/layouts/reports.h"

/* The weightiest first. */
static const struct {
    enum column_fate fate;
    const char *change, *how;
} fates[] = {
    {COLUMN_RETYPED, "retyped", "another kind of value"},
    {COLUMN_NARROWED, "retyped", "narrower"},
    {COLUMN_ADDED, "added", NULL},
    {COLUMN_DROPPED, "dropped", "the column stays, and is null in rows written from then on"},
    {COLUMN_RESHAPED, "retyped", "other contents"},
    {COLUMN_WIDENED, "retyped", "wider"},
    {COLUMN_RECODED, "retyped", "stored otherwise, in the same column"},
    {COLUMN_MOVED, "moved", NULL},
};

static json_t *describe_side(const struct item *item, const struct column *column)
{
    if (item == NULL)
        return NULL;
    g_autofree char *type = item_describe_type(item);
    g_autofree char *column_type = describe_column_type(column);
    return json_pack("{ss sI sI ss ss}", "field", item_name(item), "offset", (json_int_t)item->offset, "length",
                     (json_int_t)item_extent(item), "type", type, "column_type", column_type);
}

static json_t *describe_column(const struct column_change *change)
{
    size_t first = 0;
    while ((change->fate & fates[first].fate) == 0)
        first++;
    g_auto(buffer) backfill = {0};
    if (change->backfill != NULL)
        value_format_json(change->is, change->backfill, &backfill);
    return json_pack("{ss ss ss* sb so* so* so*}", "column", change->is->name, "change", fates[first].change, "how",
                     fates[first].how, "moved", (change->fate & COLUMN_MOVED) != 0, "old",
                     describe_side(change->old_item, change->was), "new", describe_side(change->new_item, change->is),
                     "backfill", change->backfill != NULL ? json_of_text(buffer_bytes(&backfill)) : NULL);
}

static void print_side(const json_t *side)
{
    if (side != NULL)
        printf("%s at offset %d", json_member_text(side, "type"), (int)json_member_integer(side, "offset"));
}

static void print_column(const json_t *column)
{
    const json_t *old = json_object_get(column, "old"), *new = json_object_get(column, "new");
    printf("  %-8s %s: ", json_member_text(column, "change"), json_member_text(column, "column"));
    print_side(old);
    fputs(old != NULL && new != NULL ? " -> " : "", stdout);
    print_side(new);
    if (json_object_get(column, "how") != NULL)
        printf("; %s", json_member_text(column, "how"));
    if (json_object_get(column, "backfill") != NULL)
        printf("; backfill %s", json_member_text(column, "backfill"));
    putchar('\n');
}

static void print_verdict(const struct mapping *version, const char *ddl, bool needs_load, const char *unsafe)
{
    if (unsafe != NULL) {
        printf("Unsafe: it %s. Apply stops at the first change under it. Rematerialise the table from an unload taken "
               "at or after that time:\n  ironwake load PIPELINE %s FILE --as-of TIME\n",
               unsafe, version->name);
        return;
    }
    if (*ddl != '\0')
        printf("Safe. At the first change under it, apply runs:\n%s", ddl);
    else
        puts(needs_load ? "Safe." : "Safe. Nothing needs to be done to the target.");
    if (needs_load)
        puts("The rows from before it then need a load, since no backfill brings them up to date.");
}

bool layout_print_diff(const struct mapping *version, const struct target_settings *where, bool as_json,
                       struct error *err)
{
    const struct mapping *previous = version->versions[version->version - 1];
    const char *unsafe = layout_find_unsafe(where->kind, previous, version) != NULL ? version->change->unsafe : NULL;
    g_autofree char *stale = layout_why_stale(where->kind, previous, version, false);
    bool needs_load = unsafe != NULL || stale != NULL;
    g_autofree char *ddl = unsafe != NULL ? g_strdup("") : layouts_ddl(version, where, err);
    if (ddl == NULL)
        return false;
    json_t *columns = json_array();
    for (size_t i = 0; i < version->change->column_count; i++)
        json_array_append_new(columns, describe_column(&version->change->columns[i]));
    g_autoptr(json_t) report =
        json_pack("{ss sI ss so sb ss* sb ss}", "mapping", version->name, "layout", (json_int_t)version->version + 1,
                  "from", time_format(version->from).text, "columns", columns, "safe", unsafe == NULL, "unsafe_because",
                  unsafe, "needs_load", needs_load, "ddl", ddl);
    if (as_json) {
        command_print_json(report);
        return true;
    }
    printf("%s: layout %zu -> %zu, from %s\n", version->name, version->version, version->version + 1,
           time_format(version->from).text);
    for (size_t i = 0; i < json_array_size(columns); i++)
        print_column(json_array_get(columns, i));
    print_verdict(version, ddl, needs_load, unsafe);
    return true;
}
