#include "queue/kafka/security.h"

#include <errno.h>
#include <librdkafka/rdkafka.h>
#include <string.h>
#include <unistd.h>

#define FIRST_WITH_SOUND_SCRAM 0x02060100

/* librdkafka's own complaint names neither the file nor what is wrong with it. */
static bool check_file(const char *name, const char *path, struct error *err)
{
    if (!g_str_has_prefix(name, "ssl.") || !g_str_has_suffix(name, ".location") || *path == '\0' ||
        strcmp(path, "probe") == 0 || access(path, R_OK) == 0)
        return true;
    /* A key that was put in place of its path is not to be shown. */
    if (strstr(path, "-----BEGIN") != NULL)
        return error_set(err, ERROR_CONFIG, "the Kafka setting \"%s\" takes a file's name, not its text", name);
    return error_set(err, ERROR_CONFIG, "cannot read \"%s\", which the Kafka setting \"%s\" names: %s", path, name,
                     g_strerror(errno));
}

bool kafka_check_security(char *const *settings, struct error *err)
{
    const char *secure = NULL;
    bool has_protocol = false;
    for (; settings != NULL && *settings != NULL; settings += 2) {
        has_protocol |= strcmp(settings[0], "security.protocol") == 0;
        if (g_str_has_prefix(settings[0], "ssl.") || g_str_has_prefix(settings[0], "sasl."))
            secure = settings[0];
        if (!check_file(settings[0], settings[1], err))
            return false;
    }
    if (secure == NULL || has_protocol)
        return true;
    error_set(err, ERROR_CONFIG, "the Kafka setting \"%s\" does nothing without \"security.protocol\"", secure);
    return error_set_hint(err, "Set that to ssl or sasl_ssl, or the connection would not be encrypted.");
}

const char *kafka_refusal_hint(const char *text)
{
    static const struct {
        const char *pattern, *hint;
    } refusals[] = {
        {"Authentication failed", "Check sasl.username and sasl.password."},
        {"Unsupported SASL mechanism", "Set sasl.mechanisms to one that the broker supports."},
        {"not valid in current SASL state", "This port does not take SASL: check security.protocol and the port."},
        {"certificate verify failed", "The broker's certificate must be in date, name the host that it is reached by, "
                                      "and be signed by an authority in ssl.ca.location."},
        {"alert (bad certificate|unsupported certificate|certificate|unknown ca)",
         "The broker wants a client certificate that it trusts: check ssl.certificate.location and ssl.key.location."},
        {"[Aa]uthorization failed", "Grant this user the rights that docs/security.md lists."},
    };
    if (rd_kafka_version() < FIRST_WITH_SOUND_SCRAM && strstr(text, "with SASL mechanism SCRAM") != NULL)
        return "This librdkafka cannot log in to Kafka 4 with SCRAM, whatever the password: 2.6.1 or later is needed. "
               "Use a newer one, as the container image does, or PLAIN or a client certificate. With an older broker, "
               "check sasl.username and sasl.password too.";
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        if (g_regex_match_simple(refusals[i].pattern, text, G_REGEX_RAW, 0))
            return refusals[i].hint;
    }
    return NULL;
}
