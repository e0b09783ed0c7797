#include "capture/log/routes.h"

#include <xxhash.h>

static void route_free(gpointer data)
{
    struct route *route = data;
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
    g_hash_table_insert(routes, source, route);
    return route;
}

GHashTable *routes_new(struct mapping *const *mappings, size_t count)
{
    GHashTable *routes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, route_free);
    for (size_t i = 0; i < count; i++) {
        struct route *route = route_for(routes, mappings[i]->source, mappings[i]);
        route->mapped = true;
        if (mapping_redacts(mappings[i]))
            g_ptr_array_add(route->redacting, mappings[i]);
        for (size_t level = 0; level < mappings[i]->level_count; level++)
            route_for(routes, mappings[i]->levels[level].source, mappings[i]);
    }
    return routes;
}

bool route_redacts_key(const struct route *route, size_t key_start, size_t key_length)
{
    for (size_t i = 0; i < route->redacting->len; i++) {
        if (mapping_redacts_key(g_ptr_array_index(route->redacting, i), key_start, key_length))
            return true;
    }
    return false;
}

void route_redact(const struct route *route, uint8_t *image, size_t length)
{
    for (size_t i = 0; i < route->redacting->len; i++)
        mapping_redact(g_ptr_array_index(route->redacting, i), image, length);
}
