#include "queue/resume.h"

#include <inttypes.h>

queue_reader *resume_reading(queue *handle, const char *topic, int partition, const struct stream_cursor *cursor,
                             struct error *err)
{
    int64_t next = cursor->next_offset;
    struct offsets held = {0};
    if (cursor->landmark.check != 0 && !queue_offsets(handle, topic, partition, &held, err))
        return NULL;
    if (cursor->landmark.offset != next - 1 || next <= held.first || next > held.end)
        return queue_reader_open(handle, topic, partition, next, err);

    g_autoptr(queue_reader) reader = queue_reader_open(handle, topic, partition, next - 1, err);
    struct queue_record record;
    enum queue_step step = reader != NULL ? queue_read_until(reader, next, &record, err) : QUEUE_FAILED;
    if (step == QUEUE_RECORD && landmark_of(record.offset, record.value).check == cursor->landmark.check)
        return g_steal_pointer(&reader);
    if (step != QUEUE_FAILED) {
        error_set(err, ERROR_DAMAGED,
                  "topic \"%s\" partition %d has another message at offset %" PRId64
                  " than was read there: it was truncated, or deleted and created again",
                  topic, partition, next - 1);
        error_set_hint(err, "Use the original queue, or " START_OVER);
    }
    return NULL;
}
