#include "capture/log/routes.h"

#include <xxhash.h>

#include "base/log.h"

/* Names without a route are kept, with a NULL one, up to this many. */
#define MOST_NAMES 1024
#define MOST_NAMES_SHOWN 20

static void route_free(gpointer data)
{
    struct route *route = data;
    if (route != NULL)
        g_ptr_array_unref(route->redacting);
    g_free(route);
}

static struct route *route_for(GHashTable *routes, char *source, const struct mapping *mapping)
{
    struct route *route = g_hash_table_lookup(routes, source);
    if (route != NULL)
        return route;
    route = g_new(struct route, 1);
    *route = (struct route){
        .source = bytes_of_text(source),
        .recoverable = mapping->recoverable,
        .root_length = mapping->level_count > 0 ? (int32_t)mapping->levels[0].key_length : 0,
        .database = XXH3_64bits(source, strcspn(source, "/")),
        .redacting = g_ptr_array_new(),
    };
    g_hash_table_insert(routes, g_strdup(source), route);
    return route;
}

GHashTable *routes_new(struct mapping *const *mappings, size_t count)
{
    GHashTable *routes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, route_free);
    for (size_t i = 0; i < count; i++) {
        struct route *route = route_for(routes, mappings[i]->source, mappings[i]);
        route->mapped = true;
        if (mapping_ever_redacts(mappings[i]))
            g_ptr_array_add(route->redacting, mappings[i]);
        for (size_t level = 0; level < mappings[i]->level_count; level++)
            route_for(routes, mappings[i]->levels[level].source, mappings[i]);
    }
    return routes;
}

const struct route *routes_meet(GHashTable *routes, const char *name)
{
    gpointer route = NULL;
    if (!g_hash_table_lookup_extended(routes, name, NULL, &route) && name[0] != '\0' &&
        g_hash_table_size(routes) < MOST_NAMES)
        g_hash_table_insert(routes, g_strdup(name), NULL);
    if (route != NULL)
        ((struct route *)route)->logged = true;
    return route;
}

static GList *sorted_names(GHashTable *routes)
{
    return g_list_sort(g_hash_table_get_keys(routes), (GCompareFunc)strcmp);
}

json_t *routes_met(GHashTable *routes)
{
    json_t *met = json_array();
    g_autoptr(GList) names = sorted_names(routes);
    for (const GList *name = names; name != NULL; name = name->next) {
        const struct route *route = g_hash_table_lookup(routes, name->data);
        if (route == NULL || route->logged)
            json_array_append_new(met, json_string(name->data));
    }
    return met;
}

void routes_warn_of_unmet(GHashTable *routes)
{
    g_autoptr(GList) names = sorted_names(routes);
    g_autoptr(GString) others = g_string_new(NULL);
    size_t count = 0;
    for (const GList *name = names; name != NULL; name = name->next) {
        if (g_hash_table_lookup(routes, name->data) == NULL && ++count <= MOST_NAMES_SHOWN)
            g_string_append_printf(others, "%s%s", count > 1 ? ", " : "", (const char *)name->data);
    }
    if (count > MOST_NAMES_SHOWN)
        g_string_append_printf(others, " and %zu more", count - MOST_NAMES_SHOWN);
    for (const GList *name = names; name != NULL && count > 0; name = name->next) {
        const struct route *route = g_hash_table_lookup(routes, name->data);
        if (route != NULL && route->mapped && !route->logged)
            log_warning("%s is mapped, but the logs so far never name it. Check its spelling; they do have %s",
                        (const char *)name->data, others->str);
    }
}

bool route_redacts_key(const struct route *route, int64_t time, size_t key_start, size_t key_length)
{
    for (size_t i = 0; i < route->redacting->len; i++) {
        if (mapping_redacts_key(mapping_at(g_ptr_array_index(route->redacting, i), time), key_start, key_length))
            return true;
    }
    return false;
}

void route_redact(const struct route *route, struct image_origin origin, uint8_t *image, size_t length)
{
    for (size_t i = 0; i < route->redacting->len; i++)
        mapping_redact_at(g_ptr_array_index(route->redacting, i), origin, image, length);
}
