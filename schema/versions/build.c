/* Builds a pipeline's mappings with all their versions.
 *
 * Mappings of one data set or database lean on each other, for keys and for redaction. So at each time from which one
 * of them has a new layout they are all built again, and one that this changes gets a version too. */
#include "base/clock.h"
#include "schema/layout_build.h"
#include "schema/versions/parts.h"

enum { MOST_VERSIONS = 100 };

struct building {
    struct mapping_spec **specs; /* for each mapping, its versions', each with only the rules on fields that it has */
    size_t count;
    struct mapping **mappings;
    GPtrArray *memory;
};

static size_t count_versions(const struct mapping_spec *spec)
{
    return spec->later_count + 1;
}

static void *keep(struct building *work, void *memory)
{
    g_ptr_array_add(work->memory, memory);
    return memory;
}

static bool has_field(const struct mapping_spec *spec, const struct layout *record, const char *name)
{
    g_autoptr(GPtrArray) found = layout_find_all(record, spec_field_name(spec, name));
    return found->len > 0;
}

/* A name that no version has is kept, to be refused as any unknown one is. */
static bool applies(const struct mapping_spec *specs, const GPtrArray *layouts, size_t version, const char *name)
{
    bool is_known = false;
    for (guint i = 0; i < layouts->len; i++)
        is_known |= has_field(&specs[i], layouts->pdata[i], name);
    return !is_known || has_field(&specs[version], layouts->pdata[version], name);
}

static bool is_removed(const struct mapping_spec *spec, const struct layout *earlier, const char *name)
{
    struct error unknown;
    for (size_t i = 0; i < spec->removed_count; i++) {
        const struct item *item = layout_find(earlier, spec->removed[i].name, &unknown);
        if (item != NULL && item == layout_find(earlier, name, &unknown))
            return true;
    }
    return false;
}

/* Its data may still be there, under another name or as FILLER. */
static bool check_redacted_is_gone(const struct mapping_spec *specs, const GPtrArray *layouts, size_t version,
                                   const struct field_spec *field, struct error *err)
{
    const char *name = field->field.name;
    if (!field->rule.redacted || version == 0 || !has_field(&specs[version - 1], layouts->pdata[version - 1], name) ||
        is_removed(&specs[version], layouts->pdata[version - 1], name))
        return true;
    error_set(err, ERROR_CONFIG, "%s is redacted, but this layout has no such field, so nothing would be blanked",
              name);
    return error_set_hint(err,
                          "If its data is still in the record, give those bytes a name and redact that. Then add "
                          "\"removed: [%s]\" to the layout.",
                          name);
}

static bool narrow_rules(struct building *work, struct mapping_spec *specs, const GPtrArray *layouts, size_t version,
                         struct error *err)
{
    struct mapping_spec *spec = &specs[version];
    const struct mapping_spec whole = *spec;
    struct field_name *columns = keep(work, g_new(struct field_name, whole.column_count + 1));
    struct field_spec *fields = keep(work, g_new(struct field_spec, whole.field_count + 1));
    spec->columns = columns;
    spec->fields = fields;
    spec->column_count = spec->field_count = 0;
    for (size_t i = 0; i < whole.column_count; i++) {
        if (applies(specs, layouts, version, whole.columns[i].name))
            columns[spec->column_count++] = whole.columns[i];
    }
    for (size_t i = 0; i < whole.field_count; i++) {
        if (applies(specs, layouts, version, whole.fields[i].field.name))
            fields[spec->field_count++] = whole.fields[i];
        else if (!check_redacted_is_gone(specs, layouts, version, &whole.fields[i], err))
            return false;
    }
    return whole.column_count == 0 || spec->column_count > 0 ||
           error_set(err, ERROR_CONFIG, "the layout has none of the fields under \"columns\"");
}

static bool add_place(const struct mapping_spec *spec, struct error *err)
{
    return error_add_context(err, "in mapping \"%s\" at %s", spec->name, spec->place);
}

static bool check_order(const struct mapping_spec *specs, size_t version, struct error *err)
{
    if (version >= MOST_VERSIONS) {
        error_set(err, ERROR_CONFIG, "a mapping has at most %d layouts", MOST_VERSIONS);
        return error_set_hint(err, "Fold the old ones away: see docs/layouts.md.");
    }
    if (version == 0 || specs[version].from > specs[version - 1].from)
        return true;
    error_set(err, ERROR_CONFIG, "this layout's \"from\" is not later than that of the one before it");
    return error_set_hint(err, "List the layouts oldest first, each with a time of its own.");
}

static bool list_versions(struct building *work, size_t index, const struct mapping_spec *first, struct error *err)
{
    size_t count = count_versions(first);
    struct mapping_spec *specs = work->specs[index] = keep(work, g_new(struct mapping_spec, count));
    specs[0] = *first;
    specs[0].from = INT64_MIN;
    if (count == 1)
        return true;
    memcpy(specs + 1, first->later, first->later_count * sizeof *specs);
    g_autoptr(GPtrArray) layouts = g_ptr_array_new_with_free_func((GDestroyNotify)layout_free);
    for (size_t i = 0; i < count; i++) {
        specs[i].has_versions = true;
        g_ptr_array_add(layouts, check_order(specs, i, err) ? spec_load_layout(&specs[i], err) : NULL);
        if (layouts->pdata[i] == NULL)
            return add_place(&specs[i], err);
    }
    for (size_t i = 0; i < count; i++) {
        if (!narrow_rules(work, specs, layouts, i, err))
            return add_place(&specs[i], err);
    }
    return true;
}

static const struct mapping_spec *spec_at(const struct mapping_spec *specs, int64_t time)
{
    size_t version = specs->later_count;
    while (specs[version].from > time)
        version--;
    return &specs[version];
}

static bool are_related(const struct mapping_spec *a, const struct mapping_spec *b)
{
    if (a->segment != NULL && b->segment != NULL)
        return strcmp(a->database->name, b->database->name) == 0;
    return a->segment == NULL && b->segment == NULL && g_ascii_strcasecmp(a->dataset, b->dataset) == 0;
}

/* The first time after `after` at which a relative of the mapping has a new layout; INT64_MAX if none has. */
static int64_t next_time(const struct building *work, size_t mapping, int64_t after)
{
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < work->count; i++) {
        for (size_t v = 1; v < count_versions(work->specs[i]) && are_related(work->specs[mapping], work->specs[i]); v++)
            next = work->specs[i][v].from > after ? MIN(next, work->specs[i][v].from) : next;
    }
    return next;
}

static struct mapping *mapping_named(struct mapping *const *mappings, const char *name)
{
    while (strcmp((*mappings)->name, name) != 0)
        mappings++;
    return *mappings;
}

static void append_version(struct mapping *first, struct later_version *later, int64_t from)
{
    size_t count = first->version_count + 1;
    struct mapping **versions = g_renew(struct mapping *, first->versions, count);
    versions[count - 1] = &later->mapping;
    later->mapping.version = count - 1;
    later->mapping.from = from;
    for (size_t i = 0; i < count; i++) {
        versions[i]->versions = versions;
        versions[i]->version_count = count;
    }
}

static bool add_version(struct mapping *first, struct mapping *own, const struct mapping_spec *spec, int64_t time,
                        struct error *err)
{
    const struct mapping *previous = first->versions[first->version_count - 1];
    struct later_version *later = later_version_new(previous, own);
    bool spares_others = own->plan->spared->len > 0 || previous->plan->spared->len > 0;
    if (spec->from != time && later->change.column_count == 0 && !later->change.rekeys && !spares_others) {
        later_version_free(later);
        return true;
    }
    append_version(first, later, time);
    return spec->from != time || later_version_backfill(later, spec, err);
}

static bool build_era(struct building *work, size_t mapping, int64_t time, struct error *err)
{
    g_autofree struct mapping_spec *specs = g_new(struct mapping_spec, work->count);
    g_autofree struct mapping **built = g_new(struct mapping *, work->count);
    size_t count = 0;
    for (size_t i = 0; i < work->count; i++) {
        if (are_related(work->specs[mapping], work->specs[i]))
            specs[count++] = *spec_at(work->specs[i], time);
    }
    if (!mappings_build_once(specs, count, built, err))
        return error_add_context(err, "under the layouts in force from %s", time_format(time).text);
    bool sound = true;
    for (size_t i = 0; i < count; i++) {
        struct mapping *first = mapping_named(work->mappings, specs[i].name),
                       *own = mapping_named(built, specs[i].name);
        g_ptr_array_add(first->plan->rebuilt, own);
        sound = sound && add_version(first, own, &specs[i], time, err);
    }
    return sound;
}

static bool build_later_versions(struct building *work, struct error *err)
{
    for (size_t i = 0; i < work->count; i++) {
        size_t first_relative = 0;
        while (!are_related(work->specs[first_relative], work->specs[i]))
            first_relative++;
        for (int64_t time = INT64_MIN; first_relative == i && (time = next_time(work, i, time)) != INT64_MAX;) {
            if (!build_era(work, i, time, err))
                return false;
        }
    }
    return true;
}

static void list_redactors(struct mapping **mappings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        versions_compare_blanking(mappings[i]);
        for (size_t other = 0; other < count && mapping_ever_redacts(mappings[i]); other++) {
            if (strcmp(mappings[i]->source, mappings[other]->source) == 0)
                g_ptr_array_add(mappings[other]->plan->redactors, mappings[i]);
        }
    }
}

bool mappings_build(const struct mapping_spec *specs, size_t count, struct mapping **mappings, struct error *err)
{
    g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
    struct building work = {.count = count, .mappings = mappings, .memory = memory};
    work.specs = keep(&work, g_new(struct mapping_spec *, count));
    g_autofree struct mapping_spec *firsts = g_new(struct mapping_spec, count);
    memset(mappings, 0, count * sizeof(struct mapping *));
    for (size_t i = 0; i < count; i++) {
        if (!list_versions(&work, i, &specs[i], err))
            return false;
        firsts[i] = *work.specs[i];
    }
    if (!mappings_build_once(firsts, count, mappings, err))
        return false;
    if (build_later_versions(&work, err)) {
        list_redactors(mappings, count);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        g_clear_pointer(&mappings[i], mapping_free);
    return false;
}
