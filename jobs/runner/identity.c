#include "jobs/runner/identity.h"

#include <errno.h>
#include <sys/stat.h>

static json_int_t nanoseconds(struct timespec time)
{
    uint64_t wrapping = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    return (json_int_t)wrapping;
}

static json_t *describe_input(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        error_set(err, ERROR_FAILED, "could not open \"%s\": %s", path, g_strerror(errno));
        return NULL;
    }
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    json_t *input = json_pack("{so}", "path", json_of_text(bytes_of_text(absolute)));
    /* A copy can put the time of modification back, but not the time of the last change. */
    if (S_ISREG(status.st_mode))
        json_object_update_new(input, json_pack("{sIsIsI}", "size", (json_int_t)status.st_size, "modified",
                                                nanoseconds(status.st_mtim), "changed", nanoseconds(status.st_ctim)));
    return input;
}

json_t *identity_take(const struct job_plan *plan, struct error *err)
{
    g_autoptr(json_t) inputs = json_array();
    g_autoptr(json_t) phases = json_array();
    for (const char *const *path = plan->inputs; path != NULL && *path != NULL; path++) {
        if (json_array_append_new(inputs, describe_input(*path, err)) != 0)
            return NULL;
    }
    for (size_t i = 0; i < plan->phase_count; i++)
        json_array_append_new(phases, json_string(plan->phases[i].name));
    return json_pack("{sssOsOso}", "version", IRONWAKE_VERSION, "phases", phases, "inputs", inputs, "settings",
                     plan->settings != NULL ? json_deep_copy(plan->settings) : json_object());
}

static bool agree_on(const json_t *before, const json_t *now, const char *member)
{
    return json_equal(json_object_get(before, member), json_object_get(now, member));
}

/* The name of a member of `one` that `other` lacks or has otherwise. */
static const char *first_difference(json_t *one, const json_t *other)
{
    for (void *at = json_object_iter(one); at != NULL; at = json_object_iter_next(one, at)) {
        if (!agree_on(one, other, json_object_iter_key(at)))
            return json_object_iter_key(at);
    }
    return NULL;
}

static char *input_difference(const json_t *before, const json_t *now)
{
    for (size_t i = 0; i < json_array_size(now) && json_array_size(before) == json_array_size(now); i++) {
        const json_t *old = json_array_get(before, i), *input = json_array_get(now, i);
        if (!agree_on(old, input, "path"))
            return g_strdup_printf("the input is \"%s\", and was \"%s\"", json_member_text(input, "path"),
                                   json_member_text(old, "path"));
        if (!json_equal(old, input))
            return g_strdup_printf("the input \"%s\" has changed", json_member_text(input, "path"));
    }
    return json_equal(before, now) ? NULL : g_strdup("the inputs have changed");
}

char *identity_difference(const json_t *before, const json_t *now)
{
    if (!agree_on(before, now, "version"))
        return g_strdup_printf("it was begun by ironwake %s", json_member_text(before, "version"));
    json_t *old_settings = json_object_get(before, "settings"), *settings = json_object_get(now, "settings");
    const char *setting = first_difference(settings, old_settings);
    if (setting != NULL || (setting = first_difference(old_settings, settings)) != NULL)
        return g_strdup_printf("\"%s\" has changed", setting);
    if (!agree_on(before, now, "phases"))
        return g_strdup("its phases have changed");
    return input_difference(json_object_get(before, "inputs"), json_object_get(now, "inputs"));
}

bool identity_is_repeatable(const json_t *identity)
{
    size_t index;
    const json_t *input;
    json_array_foreach (json_object_get(identity, "inputs"), index, input) {
        if (json_object_get(input, "size") == NULL)
            return false;
    }
    return true;
}
