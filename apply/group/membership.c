#include "apply/group/membership.h"

#include <xxhash.h>

/* In a URL's query these say where the tables are, and the rest only how to connect. */
static bool names_a_place(const char *parameter)
{
    static const char *const names[] = {"host=", "hostaddr=", "port=", "dbname=", "service=", "options="};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_str_has_prefix(parameter, names[i]))
            return true;
    }
    return false;
}

static char *place_of_url(const char *url)
{
    const char *authority = strstr(url, "://") != NULL ? strstr(url, "://") + 3 : url;
    size_t credentials = strcspn(authority, "@/");
    const char *host = authority[credentials] == '@' ? authority + credentials + 1 : authority;
    g_auto(GStrv) parts = g_strsplit_set(host, "?&", -1);
    GString *place = g_string_new(parts[0]);
    for (size_t i = 1; parts[0] != NULL && parts[i] != NULL; i++) {
        if (names_a_place(parts[i]))
            g_string_append_printf(place, "&%s", parts[i]);
    }
    return g_string_free(place, FALSE);
}

char *target_tag(const struct target_settings *target)
{
    bool is_file = target->kind == TARGET_SQLITE || target->kind == TARGET_RECORDS;
    g_autofree char *place = is_file ? g_canonicalize_filename(target->address, NULL) : place_of_url(target->address);
    return g_strdup_printf("%08x", (unsigned)XXH3_64bits(place, strlen(place)));
}

bool membership_open(const struct apply_settings *settings, queue *handle, queue_group **group, struct error *err)
{
    *group = NULL;
    if (settings->queue->kind != QUEUE_KAFKA)
        return true;
    g_autofree char *tag = target_tag(settings->target);
    struct group_request request = {settings->pipeline, g_intern_string(tag), settings->topic, settings->partitions};
    *group = queue_group_open(handle, request, err);
    return *group != NULL;
}

void membership_show_offset(const struct apply_settings *settings, queue *handle, int partition, int64_t offset)
{
    g_autoptr(queue_group) group = NULL;
    g_autofree int64_t *offsets = g_new(int64_t, settings->partitions);
    for (int i = 0; i < settings->partitions; i++)
        offsets[i] = i == partition ? offset : NO_OFFSET;
    if (membership_open(settings, handle, &group, &(struct error){0}) && group != NULL)
        queue_group_show_finally(group, offsets);
}
