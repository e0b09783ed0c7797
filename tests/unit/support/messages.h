/* Changes and markers as a source would give them, for tests. */
#pragma once
#include "queue/message.h"

static inline struct message test_change(const char *unit, int64_t record, const char *key, enum operation operation)
{
    struct message message = {.kind = MESSAGE_CHANGE,
                              .origin = bytes_of_text(ORIGIN_CAPTURE),
                              .unit = bytes_of_text(unit),
                              .position = {.record = record, .time = 1000 + record, .file = bytes_of_text("a.log")},
                              .change = {.source = bytes_of_text("BANK.ACCOUNTS"),
                                         .operation = operation,
                                         .key = bytes_of_text(key),
                                         .root_length = (int32_t)strlen(key)}};
    if (!change_removes(&message.change))
        message.change.after = bytes_of_text(key);
    return message;
}

static inline struct message test_marker(const char *unit, int64_t record, enum outcome outcome)
{
    return (struct message){.kind = MESSAGE_MARKER,
                            .origin = bytes_of_text(ORIGIN_CAPTURE),
                            .unit = bytes_of_text(unit),
                            .position = {.record = record, .time = 1000 + record, .file = bytes_of_text("a.log")},
                            .marker = {.outcome = outcome, .order_time = 1000 + record}};
}
