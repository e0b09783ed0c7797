#include "support/mapped.h"

TestSuite(event_settings, .fini = scratch_remove);

static struct pipeline *parse(const char *events, struct error *err)
{
    mapped_write_copybook("c.cpy", "01 R. 05 K PIC X.");
    g_autofree char *text = g_strdup_printf("name: bank\nsource: {type: cics, logs: []}\ntarget: kafka://127.0.0.1:1\n"
                                            "mappings: {a: {dataset: A, copybook: c.cpy}}\nevents: %s\n",
                                            events);
    return pipeline_parse(scratch_path("p.yaml"), bytes_of_text(text), NULL, err);
}

Test(event_settings, the_format_follows_the_registry_and_its_address_has_no_login)
{
    static const struct {
        const char *events;
        enum event_format format;
        const char *address;
    } cases[] = {
        {"", EVENTS_JSON, NULL},
        {"{format: Plain-JSON, registry: 'http://h'}", EVENTS_PLAIN_JSON, NULL},
        {"{registry: ' HTTP://h:8081/ '}", EVENTS_AVRO, "http://h:8081"},
        {"{format: avro, registry: 'https://ada:hunter2%2F@[::1]:1/apis/ccompat/v7/'}", EVENTS_AVRO,
         "https://[::1]:1/apis/ccompat/v7"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        g_autoptr(pipeline) loaded = parse(cases[i].events, &err);
        assert_ok(loaded != NULL, err);
        const registry *client = loaded->target.events.registry;
        cr_assert_eq(loaded->target.events.format, cases[i].format, "%s", cases[i].events);
        cr_assert_eq(g_strcmp0(client != NULL ? registry_address(client) : NULL, cases[i].address), 0, "%s",
                     cases[i].events);
    }
}

Test(event_settings, a_mistake_is_named_and_no_credential_is)
{
    static const char *const cases[][2] = {
        {"{format: avro}", "p.yaml:5: events in Avro need the setting \"registry\""},
        {"{registry: 'h:8081'}", "must be one URL"},
        {"{registry: 'file:///hunter2'}", "must be one URL"},
        {"{registry: 'http://a:1,http://b:1'}", "must be one URL"},
        {"{registry: 'http://ada:12/hunter2@h'}", "must be one URL"},
        {"{registry: 'http://ada:hunter2#@h'}", "must be one URL"},
        {"{registry: 'http://ada:a@hunter2@h'}", "must be one URL"},
        {"{registry: 'http://h?token=hunter2'}", "must be one URL"},
        {"{registry: 'http://hunter2@h'}", "needs both"},
        {"{registry: 'http://h', password: hunter2}", "needs both"},
        {"{registry: 'http://ada:hunter2@h', user: ada}", "not both"},
        {"{registry: 'http://ada:hunter2@h', token: hunter2}", "not both"},
        {"{registry: 'http://h', token: \"hunter2\\r\\nA: b\"}", "the token alone"},
        {"{registry: 'http://h', ca: ca.pem}", "does not start with https://"},
        {"{registry: 'https://h', client_key_password: hunter2}", "needs its \"client_certificate\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        cr_assert_null(parse(cases[i][0], &err), "%s", cases[i][0]);
        cr_assert_eq(err.kind, ERROR_CONFIG);
        assert_mentions(err.cause, cases[i][1]);
        cr_assert(strstr(err.cause, "hunter2") == NULL && strstr(err.hint, "hunter2") == NULL, "%s", err.cause);
    }
}
