/* Reading on from a cursor. A broker that loses the end of a partition gives its offsets to other messages, whose
 * epochs and sequence numbers may happen to fit. So a reader first looks for the last message that it took. */
#pragma once
#include "queue/queue.h"
#include "queue/stream.h"

/* A reader at the cursor's next offset. Fails with ERROR_DAMAGED if what came before that has changed. */
queue_reader *resume_reading(queue *handle, const char *topic, int partition, const struct stream_cursor *cursor,
                             struct error *err);
