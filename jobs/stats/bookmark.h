/* How far one partition of the change topic has been counted. Unlike apply, counting goes on after retention has taken
 * messages, so this lets the stream's cursor pick up each origin's sequence again. Pure. */
#pragma once
#include "queue/stream.h"

typedef struct bookmark {
    struct stream_cursor cursor;
    json_t *picked_up; /* after a loss, an object with the origins that have been heard from since. Else NULL */
    int64_t horizon;   /* capture's units that ended before this time have no more messages to come here */
    int64_t beat_epoch, beat_time; /* of the first heartbeat of capture's latest epoch */
} bookmark;

/* `saved` may be NULL, for the start of a partition. */
struct bookmark bookmark_from_json(const json_t *saved);
json_t *bookmark_to_json(const struct bookmark *mark);
void bookmark_clear(struct bookmark *mark);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(bookmark, bookmark_clear)

/* The messages before `offset` are gone. */
void bookmark_skip_to(struct bookmark *mark, int64_t offset);
/* As stream_admit. */
enum stream_verdict bookmark_admit(struct bookmark *mark, int64_t offset, struct bytes encoded, struct message *message,
                                   struct error *err);

static inline bool message_is_captures(const struct message *message)
{
    return bytes_equal(message->origin, bytes_of_text(ORIGIN_CAPTURE));
}
