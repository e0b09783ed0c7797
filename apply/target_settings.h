/* Where a pipeline's rows go. */
#pragma once
#include "schema/events/settings.h"

enum target_kind { TARGET_SQLITE, TARGET_POSTGRESQL, TARGET_RECORDS };

struct target_settings {
    enum target_kind kind;
    char *address; /* the file's path, or a libpq URL, which may hold a password and is never shown */
    struct event_settings events;
};
