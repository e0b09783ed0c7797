#include "cli/pipeline/events.h"

#include "cli/pipeline/mappings.h"
#include "cli/pipeline/settings.h"

static char *given_path(const struct pipeline *loaded, const struct node *section, const char *name)
{
    return node_text(section, name) != NULL ? pipeline_resolve_path(loaded, node_text(section, name)) : NULL;
}

static registry *read_registry(const struct pipeline *loaded, const struct node *section, struct error *err)
{
    g_autofree char *ca = given_path(loaded, section, "ca");
    g_autofree char *certificate = given_path(loaded, section, "client_certificate");
    g_autofree char *key = given_path(loaded, section, "client_key");
    g_autofree char *url = g_strstrip(g_strdup(node_text(section, "registry")));
    const struct registry_settings settings = {.url = url,
                                               .user = node_text(section, "user"),
                                               .password = node_text(section, "password"),
                                               .token = node_text(section, "token"),
                                               .ca_file = ca,
                                               .certificate_file = certificate,
                                               .key_file = key,
                                               .key_password = node_text(section, "client_key_password")};
    struct error failure;
    registry *client = registry_new(&settings, &failure);
    if (client == NULL) {
        node_fail(node_member(section, "registry"), err, "%s", failure.cause);
        error_set_hint(err, "%s", failure.hint);
    }
    return client;
}

bool pipeline_read_events(struct pipeline *loaded, const struct node *root, struct error *err)
{
    /* A file may keep its section while --set points it at a database. */
    if (loaded->target.kind != TARGET_KAFKA)
        return true;
    const struct node *section = node_member(root, "events");
    struct event_settings *settings = &loaded->target.events;
    bool has_registry = node_text(section, "registry") != NULL;
    if (setting_is(section, "format", "plain-json"))
        settings->format = EVENTS_PLAIN_JSON;
    else if (setting_is(section, "format", "json") || (!has_registry && !setting_is(section, "format", "avro")))
        settings->format = EVENTS_JSON;
    else
        settings->format = EVENTS_AVRO;
    if (settings->format != EVENTS_AVRO)
        return true;
    if (!has_registry) {
        node_fail(node_member(section, "format"), err, "events in Avro need the setting \"registry\"");
        return error_set_hint(err, "Give a schema registry's URL, or choose \"format: json\", which needs none.");
    }
    settings->registry = read_registry(loaded, section, err);
    return settings->registry != NULL;
}
