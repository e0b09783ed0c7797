#include "cli/pipeline/certificates.h"

#include <string.h>

/* "probe" asks librdkafka to look for the system's certificates. */
static void locate_for_kafka(const struct node *properties, const char *folder)
{
    node_foreach (property, properties) {
        if (!g_regex_match_simple("\\.(location|keytab)$", property->key, G_REGEX_RAW, 0) || *property->text == '\0' ||
            g_path_is_absolute(property->text) || strcmp(property->text, "probe") == 0)
            continue;
        g_autofree char *relative = property->text;
        property->text = g_build_filename(folder, relative, NULL);
    }
}

/* "system" asks libpq for the same. */
static void locate_for_postgres(struct node *target, const char *folder)
{
    if (!g_regex_match_simple("^postgres(ql)?://", target->text, G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return;
    g_autoptr(GRegex) relative = g_regex_new(
        "[?&](sslrootcert|sslcert|sslkey|sslcrl|sslcrldir|passfile)=(?!/|%2[Ff]|(system)?(&|$))", G_REGEX_RAW, 0, NULL);
    g_autofree char *escaped = g_uri_escape_string(folder, "/", FALSE);
    g_autofree char *replacement = g_strconcat("\\0", escaped, "/", NULL);
    g_autofree char *url = target->text;
    target->text = g_regex_replace(relative, url, -1, 0, replacement, 0, NULL);
}

void certificates_locate(struct node *root, const char *folder)
{
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    locate_for_kafka(node_member(root, "kafka"), absolute);
    locate_for_kafka(node_member(node_member(root, "events"), "kafka"), absolute);
    locate_for_postgres(node_member(root, "target"), absolute);
}
