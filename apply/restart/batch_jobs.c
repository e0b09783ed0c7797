/* A job may have begun any time before, and shorter jobs and online units may follow its markers, so the topic is read
 * from its start. */
#include "apply/restart/restart.h"

#include "apply/load/window.h"

/* Stops at the first thing that capture published for `time` or later. */
static bool check_partition(const struct apply_settings *settings, queue *handle, int partition, int64_t time,
                            struct error *err)
{
    struct offsets held;
    g_autoptr(queue_reader) reader = queue_offsets(handle, settings->topic, partition, &held, err)
                                         ? queue_reader_open(handle, settings->topic, partition, held.first, err)
                                         : NULL;
    struct queue_record record;
    struct message message;
    enum queue_step step = QUEUE_FAILED;
    while (reader != NULL && (step = queue_read_until(reader, held.end, &record, err)) == QUEUE_RECORD) {
        if (!message_decode(record.value, &message, err))
            return false;
        if (message.kind != MESSAGE_MARKER || !message_is_captured(&message))
            continue;
        if (message.marker.order_time >= time)
            return true;
        if (window_splits_job(time, &message)) {
            error_set(err, ERROR_CONFIG,
                      "%s is inside a DL/I batch job: it began at %s, and its log \"%.*s\" goes on after that time",
                      time_format(time).text, time_format(message.marker.order_time).text,
                      BYTES_FORMAT(message.position.file));
            return error_set_hint(err,
                                  "A job's units all count as of its start. Give that time, or one after its end.");
        }
    }
    return step == QUEUE_NOTHING;
}

bool check_outside_batch_jobs(const struct apply_settings *settings, int64_t time, struct error *err)
{
    if (!settings->has_batch_jobs)
        return true;
    g_autoptr(queue) handle =
        queue_open(settings->queue, (struct queue_use){.patience = settings->patience, .skips_headers = true}, err);
    int partitions = 0;
    bool outside = handle != NULL && queue_count_partitions(handle, settings->topic, &partitions, err);
    for (int i = 0; outside && i < partitions; i++)
        outside = check_partition(settings, handle, i, time, err);
    return outside;
}
