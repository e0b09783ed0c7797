#include "cli/setup/descriptions.h"

enum description_kind description_kind_of(const char *path)
{
    static const char *const copybook_endings[] = {".cpy", ".cob", ".cbl", ".copy", ".cpb", ".cobol", NULL};
    static const char *const dbd_endings[] = {".dbd", ".asm", NULL};
    const char *dot = strrchr(path, '.');
    g_autofree char *ending = g_ascii_strdown(dot != NULL ? dot : "", -1);
    if (g_strv_contains(copybook_endings, ending))
        return DESCRIPTION_COPYBOOK;
    return g_strv_contains(dbd_endings, ending) ? DESCRIPTION_DBD : DESCRIPTION_UNKNOWN;
}

GPtrArray *mapping_list_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free);
}

static bool add_specs(GPtrArray *mappings, const struct mapping_spec *specs, size_t count, struct error *err)
{
    guint start = mappings->len;
    g_ptr_array_set_size(mappings, (gint)(start + count));
    return count == 0 || mappings_build(specs, count, (struct mapping **)mappings->pdata + start, err);
}

bool mapping_list_add_copybook(GPtrArray *mappings, const char *path, struct error *err)
{
    g_autofree char *name = g_filename_display_basename(path);
    struct mapping_spec spec = {.name = name, .dataset = "", .copybook = path};
    return add_specs(mappings, &spec, 1, err);
}

bool mapping_list_add_segments(GPtrArray *mappings, const struct dbd *database, const char *const *copybooks,
                               struct error *err)
{
    g_autofree struct mapping_spec *specs = g_new0(struct mapping_spec, database->segment_count + 1);
    size_t count = 0;
    for (size_t i = 0; i < database->segment_count; i++) {
        const struct dbd_segment *segment = database->segments[i];
        const char *copybook = copybooks != NULL ? copybooks[i] : NULL;
        if (copybook != NULL || segment->field_count > 0)
            specs[count++] = (struct mapping_spec){
                .name = segment->name, .database = database, .segment = segment, .copybook = copybook};
    }
    if (count == 0)
        return error_set(err, ERROR_CONFIG, "database %s has no segment with FIELD statements or a copybook",
                         database->name);
    return add_specs(mappings, specs, count, err);
}
