/* TLS and SASL: settings that cannot be meant, and failures that waiting will not cure. */
#pragma once
#include "base/error.h"

/* `settings` is a name, a value, a name and so on. It may be NULL. */
bool kafka_check_security(char *const *settings, struct error *err);

/* What to do, if librdkafka's `text` tells of a refused login, certificate or request. Otherwise NULL. */
const char *kafka_refusal_hint(const char *text);
