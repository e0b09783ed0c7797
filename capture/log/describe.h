/* A log record as people and scripts read it. */
#pragma once
#include "capture/log/framing.h"

struct describe_settings {
    enum log_type type;
    size_t elements_pointer_at, token_at;
};

/* It has keys and lengths, but no images. A record that does not fit gets a `problem`. The caller owns the result. */
json_t *log_record_describe(const struct describe_settings *settings, const struct log_record *record);
