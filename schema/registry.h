/* A Confluent-compatible schema registry: turns Avro schemas into ids, and remembers them. Thread-safe.
 *
 * A registry that is down, busy or failing is ERROR_OUTAGE. A refused login or certificate is ERROR_FAILED, and a
 * refused schema ERROR_CONFIG; both give the registry's reason. Nothing is ever ERROR_DATA, and no error holds a
 * credential. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* NULL stands for a setting that is not given. */
struct registry_settings {
    const char *url; /* may hold a user and password */
    const char *user, *password;
    const char *token;
    const char *ca_file;
    const char *certificate_file, *key_file, *key_password;
};

typedef struct registry registry;

/* Copies the settings and makes no connection. Fails with ERROR_CONFIG. */
registry *registry_new(const struct registry_settings *settings, struct error *err);
void registry_free(registry *client); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(registry, registry_free)

/* Its URL without credentials, for people. */
const char *registry_address(const registry *client);

/* Registers the schema if the subject lacks it. Asks only the first time, and then tries for about a second before it
 * fails with ERROR_OUTAGE, which is the caller's to wait out. */
bool registry_get_id(registry *client, const char *subject, const char *schema, uint32_t *id, struct error *err);

/* Whether registry_get_id would be taken, as far as can be told without changing anything. */
bool registry_check(registry *client, const char *subject, const char *schema, struct error *err);
/* Whether it answers, and lets the login read the subject. */
bool registry_probe(registry *client, const char *subject, struct error *err);
