/* A raise of the partition count, as a RAISE note tells it. `to` is a multiple of `from`, so partition p gives keys
 * only to p + from, p + 2 * from and so on: it is their parent. */
#pragma once
#include "queue/message.h"

struct raise {
    int from, to;
};

static inline struct raise raise_of_note(const struct note *note)
{
    g_autoptr(json_t) text = json_from_bytes(note->text);
    return (struct raise){(int)json_member_integer(text, "from"), (int)json_member_integer(text, "to")};
}

/* The caller frees it. */
static inline char *raise_to_text(struct raise raise)
{
    return g_strdup_printf("{\"from\":%d,\"to\":%d}", raise.from, raise.to);
}

/* Fails with ERROR_CONFIG unless `to` is `from` or a multiple of it. */
bool raise_check(struct raise raise, struct error *err);
