#include "cli/pipeline/variables.h"

#include "cli/pipeline/certificates.h"
#include "support/scratch.h"

TestSuite(variables, .fini = scratch_remove);

static void write_secret(const char *text, size_t length)
{
    cr_assert(g_file_set_contents(scratch_path("secret"), text, (gssize)length, NULL));
}

static char *expand(const char *text, struct error *err)
{
    g_autoptr(node) value = node_new(NODE_TEXT, "setting", "p.yaml:3");
    value->text = g_strdup(text);
    return variables_expand(value, scratch_path("."), err) ? g_steal_pointer(&value->text) : NULL;
}

static void assert_expands(const char *text, const char *expected)
{
    struct error err = {0};
    g_autofree char *expanded = expand(text, &err);
    assert_ok(expanded != NULL, err);
    cr_assert_str_eq(expanded, expected);
}

Test(variables, a_file_gives_its_text_however_it_was_saved)
{
    static const char *const saved[] = {" a\n${B} ", " a\n${B} \n", " a\n${B} \r\n \r\n", "\uFEFF a\n${B} \r"};
    g_setenv("FOLDER", scratch_path("."), TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(saved); i++) {
        write_secret(saved[i], strlen(saved[i]));
        assert_expands("<${file:secret}>", "< a\n${B} >");
        assert_expands("${file:${FOLDER}/${ABSENT:-secret}}", " a\n${B} ");
    }
    assert_expands("$${file:secret}", "${file:secret}");
}

Test(variables, a_file_that_cannot_be_meant_is_refused_and_not_shown)
{
    static const struct {
        const char *text, *saved;
        size_t length;
        const char *message;
    } cases[] = {
        {"${file:secret}", "\r\n", 2, "is empty"},
        {"${file:secret}", "hunter2\0\n\0", 10, "is not UTF-8"},
        {"${file:secret}", "hunter2\xE9", 8, "is not UTF-8"},
        {"${file:absent}", "", 0, "No such file"},
        {"${file:}", "", 0, "Is a directory"},
        {"${file:/dev/zero}", "", 0, "larger than the limit"},
        {"${file:secret", "", 0, "starts neither"},
        {"${file:${file:secret}}", "", 0, "starts neither"},
        {"${file:${ABSENT}/secret}", "", 0, "ABSENT is not set"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        write_secret(cases[i].saved, cases[i].length);
        cr_assert_null(expand(cases[i].text, &err));
        cr_assert(err.kind == ERROR_CONFIG && strstr(err.cause, cases[i].message) != NULL, "%s", err.cause);
        cr_assert(strstr(err.cause, "p.yaml:3") != NULL || strstr(err.context, "p.yaml:3") != NULL);
        cr_assert_null(strstr(err.cause, "hunter2"));
    }
}

Test(variables, only_a_urls_credentials_are_escaped)
{
    g_setenv("X", "a@b/c%&:", TRUE);
    write_secret("p?#\n", 4);
    assert_expands("postgresql://${X}:${file:./secret}@h/d", "postgresql://a%40b%2Fc%25%26::p%3F%23@h/d");
    assert_expands("https://${X}:${file:./secret}@h", "https://a%40b%2Fc%25%26::p%3F%23@h");
    assert_expands("postgres://h/d?user=u&password=${X}", "postgres://h/d?user=u&password=a%40b%2Fc%25%26:");
    assert_expands("postgresql://u:${ABSENT:-a%40b}@h", "postgresql://u:a%40b@h");
    assert_expands("postgresql://${X}", "postgresql://a@b/c%&:");
    assert_expands("postgresql://${X}/d?user=u@v", "postgresql://a@b/c%&:/d?user=u@v");
    assert_expands("postgresql://u@h/d?${X}", "postgresql://u@h/d?a@b/c%&:");
    assert_expands("sqlite://${X}@d", "sqlite://a@b/c%&:@d");
}

Test(variables, certificates_lie_relative_to_the_pipeline_file)
{
    const char *text = "target: postgresql://h/d?sslrootcert=ca.pem&sslcert=/c.pem&sslkey=k/k.pem&sslcrl=\n"
                       "kafka: {ssl.ca.location: probe, ssl.key.location: k.pem, ssl.certificate.location: /c.pem}\n";
    struct error err = {0};
    g_autoptr(node) root = node_parse_yaml("p.yaml", true, (const uint8_t *)text, strlen(text), &err);
    certificates_locate(root, "/a&b");
    cr_assert_str_eq(node_text(root, "target"),
                     "postgresql://h/d?sslrootcert=/a%26b/ca.pem&sslcert=/c.pem&sslkey=/a%26b/k/k.pem&sslcrl=");
    const struct node *kafka = node_member(root, "kafka");
    cr_assert_str_eq(node_text(kafka, "ssl.ca.location"), "probe");
    cr_assert_str_eq(node_text(kafka, "ssl.key.location"), "/a&b/k.pem");
    cr_assert_str_eq(node_text(kafka, "ssl.certificate.location"), "/c.pem");
}
