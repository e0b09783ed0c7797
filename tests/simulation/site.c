#include "site.h"

#include "image.h"
#include "world/faults.h"
#include "world/memory_target.h"
#include "world/scheduler.h"

struct site site;

static const char *const data_sets[] = {"ACCOUNTS", "RATES"};
static const char *const segments[] = {"SHOP/CUST", "SHOP/ORDER", "SHOP/LINE"};

static const struct shape {
    bool is_ims;
    size_t table_count;
    struct site_table tables[MOST_MAPPINGS];
} shapes[] = {
    {false, 1, {{"accounts", 0, ANY_KIND}}},
    {false, 2, {{"accounts", 0, ANY_KIND}, {"rates", 1, ANY_KIND}}},
    {false, 3, {{"accounts", 0, KIND_A}, {"loans", 0, KIND_L}, {"rates", 1, ANY_KIND}}},
    {true, 3, {{"customers", 0, ANY_KIND}, {"orders", 1, ANY_KIND}, {"lines", 2, ANY_KIND}}},
    {true, 3, {{"customers", 0, KIND_A}, {"orders", 1, ANY_KIND}, {"lines", 2, KIND_A}}},
    {true, 2, {{"orders", 1, ANY_KIND}, {"lines", 2, ANY_KIND}}},
};

/* By their text, since reading one costs as much as a run. */
static GHashTable *pipelines;

static void append_mapping(GString *text, const struct site_table *table, bool mended)
{
    const char *name = site.sources[table->source];
    g_string_append_printf(text, "  %s: {copybook: record.cpy, ", table->name);
    if (site.is_ims)
        g_string_append_printf(text, "dbd: %scascade.dbd, segment: %s, ", site.logs_cascades ? "" : "no",
                               strchr(name, '/') + 1);
    else
        g_string_append_printf(text, "dataset: %s, key: [REC-KEY], ", name);
    if (table->kind != ANY_KIND)
        g_string_append_printf(text, "where: {KIND: %s}, ", table->kind == KIND_A ? "A" : "L");
    if (site.layout_change != CHANGE_NONE)
        g_string_append_printf(
            text, "layouts: [{from: %s, copybook: %s.cpy%s}], ", time_format(site.layout_from).text,
            site.layout_change == CHANGE_UNSAFE ? "unsigned" : "wider",
            site.layout_change == CHANGE_BACKFILLED ? ", backfill: {TIER: " G_STRINGIFY(REFORMATTED_TIER) "}" : "");
    g_string_append_printf(text, "fields: {REC-KEY: {name: %s_key}%s}}\n", table->name,
                           mended ? ", AMOUNT: {if_invalid: set-null}" : "");
}

static void free_pipeline(gpointer loaded)
{
    pipeline_free(loaded);
}

static const struct pipeline *read_pipeline(const char *settings, bool mended)
{
    g_autoptr(GString) text = g_string_new(settings);
    for (size_t i = 0; i < site.table_count; i++)
        append_mapping(text, &site.tables[i], mended);
    if (!mended)
        trace("the pipeline is:\n%s", text->str);
    if (pipelines == NULL)
        pipelines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_pipeline);
    struct pipeline *loaded = g_hash_table_lookup(pipelines, text->str);
    if (loaded == NULL) {
        struct error err;
        loaded = pipeline_parse(SOURCE_DIR "/tests/simulation/files/p.yaml", bytes_of_text(text->str), NULL, &err);
        require(loaded != NULL, "%s\n%s", err.cause, text->str);
        g_hash_table_insert(pipelines, g_strdup(text->str), loaded);
    }
    return loaded;
}

void site_draw(void)
{
    static const int partition_counts[] = {1, 1, 1, 2, MOST_SITE_PARTITIONS};
    /* The source never conflicts with a table that is right, so the strict ones say most. */
    static const char *const conflict_policies[] = {"stop", "stop", "upsert", "exception", "adaptive"};
    static const enum layout_change_kind layout_changes[] = {CHANGE_BACKFILLED, CHANGE_BACKFILLED,
                                                             CHANGE_WITHOUT_BACKFILL, CHANGE_UNSAFE};
    const struct shape *shape = &dice_pick(shapes);
    site = (struct site){.is_ims = shape->is_ims,
                         .sources = shape->is_ims ? segments : data_sets,
                         .tables = shape->tables,
                         .table_count = shape->table_count,
                         .partitions = dice_pick(partition_counts)};
    site.logs_cascades = site.is_ims && dice_chance(50);
    site.layout_change = fault_strikes(LAYOUT_CHANGE) ? dice_pick(layout_changes) : CHANGE_NONE;
    site.layout_from = site.layout_change != CHANGE_NONE ? START_OF_TIME + dice_between(1, 2) * SECOND : NEVER;
    site.diverts = dice_chance(70);
    const char *on_conflict = dice_pick(conflict_policies);
    g_autofree char *settings =
        g_strdup_printf("name: p\ntarget: sqlite:memory\nsource: {type: %s, logs: [memory]}\npartitions: %d\n"
                        "on_invalid: %s\non_conflict: %s\ncompare_before: %s\nmappings:\n",
                        site.is_ims ? "ims" : "cics", site.partitions, site.diverts ? "exception" : "stop", on_conflict,
                        dice_chance(50) ? "true" : "false");
    for (size_t mended = 0; mended < G_N_ELEMENTS(site.pipelines); mended++)
        site.pipelines[mended] = read_pipeline(settings, mended);
}

const struct pipeline *site_pipeline(void)
{
    return site.pipelines[site.is_mended];
}

void site_mend(void)
{
    if (!site.is_mended)
        trace("the rule and the constraint are mended");
    site.is_mended = true;
    memory_target_drop_constraint();
}

void site_forget_pipelines(void)
{
    g_clear_pointer(&pipelines, g_hash_table_unref);
}
