/* What an operator does with a pipeline's exceptions. All of it works with or without an engine running. */
#pragma once
#include "apply/apply.h"
#include "queue/message.h"

/* NULL lets any through. */
struct exception_filter {
    const char *mapping, *state;
};

/* An array with an object for each, in commit order within a partition. The caller owns it. */
json_t *exceptions_list(const struct apply_settings *settings, struct exception_filter filter, struct error *err);

/* Appends the change message of one that exceptions_list gave. */
bool exceptions_read_change(const struct apply_settings *settings, const json_t *exception, struct buffer *change,
                            struct error *err);

/* Dismisses those that exceptions_list gave, and counts the ones that were still open. */
bool exceptions_dismiss(const struct apply_settings *settings, const json_t *exceptions, int64_t *count,
                        struct error *err);

/* Puts each one's commit in the uow topic and its change back in the CDC topic. Both come from the ledger, so
 * retention does not matter. */
bool exceptions_recycle(const struct apply_settings *settings, const json_t *exceptions, struct error *err);
