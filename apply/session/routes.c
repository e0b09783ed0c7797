#include "apply/session/routes.h"

static void free_route(gpointer data)
{
    struct route *route = data;
    g_array_unref(route->own);
    g_array_unref(route->descendants);
    g_free(route);
}

static struct route *route_of(GHashTable *routes, const char *source)
{
    struct bytes name = bytes_of_text(source);
    struct route *route = g_hash_table_lookup(routes, &name);
    if (route == NULL) {
        route = g_new(struct route, 1);
        *route = (struct route){name, g_array_new(FALSE, FALSE, sizeof(struct stop)),
                                g_array_new(FALSE, FALSE, sizeof(struct stop))};
        g_hash_table_insert(routes, &route->source, route);
    }
    return route;
}

GHashTable *apply_routes_new(struct mapping *const *mappings, size_t mapping_count)
{
    GHashTable *routes = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, NULL, free_route);
    for (struct stop stop = {0}; stop.mapping < mapping_count; stop.mapping++) {
        const struct mapping *mapping = mappings[stop.mapping];
        stop.own = false;
        for (stop.level = 0; stop.level + 1 < mapping->level_count; stop.level++)
            g_array_append_val(route_of(routes, mapping->levels[stop.level].source)->descendants, stop);
        stop.own = true;
        g_array_append_val(route_of(routes, mapping->source)->own, stop);
    }
    return routes;
}
