#include "support/scratch.h"

#include "queue/stream.h"

Test(stream, accepts_each_message_of_the_newest_epoch_once_and_stops_at_a_gap)
{
    static const struct {
        const char *why;
        enum message_kind kind;
        uint8_t stream;
        int64_t epoch, sequence;
        enum stream_verdict want;
    } steps[] = {
        {"a claim says nothing, whatever its stream", MESSAGE_CLAIM, 9, 0, 0, STREAM_SKIP},
        {"the first epoch", MESSAGE_EPOCH, 1, 0, 0, STREAM_ACCEPT},
        {"a stream starts at 1", MESSAGE_HEARTBEAT, 1, 0, 2, STREAM_FAILED},
        {"the first message", MESSAGE_HEARTBEAT, 1, 0, 1, STREAM_ACCEPT},
        {"the next", MESSAGE_HEARTBEAT, 1, 0, 2, STREAM_ACCEPT},
        {"a repeat", MESSAGE_HEARTBEAT, 1, 0, 1, STREAM_SKIP},
        {"a repeated announcement", MESSAGE_EPOCH, 1, 0, 0, STREAM_ACCEPT},
        {"leaves repeats as repeats", MESSAGE_HEARTBEAT, 1, 0, 2, STREAM_SKIP},
        {"a gap", MESSAGE_HEARTBEAT, 1, 0, 4, STREAM_FAILED},
        {"another stream", MESSAGE_HEARTBEAT, 2, 0, 3, STREAM_FAILED},
        {"a successor", MESSAGE_EPOCH, 1, 5, 0, STREAM_ACCEPT},
        {"the replaced writer goes on", MESSAGE_HEARTBEAT, 1, 0, 3, STREAM_SKIP},
        {"the successor saw less than we did", MESSAGE_HEARTBEAT, 1, 5, 2, STREAM_FAILED},
        {"the successor saw more than we did", MESSAGE_HEARTBEAT, 1, 5, 4, STREAM_FAILED},
        {"the sequence runs across epochs", MESSAGE_HEARTBEAT, 1, 5, 3, STREAM_ACCEPT},
    };
    g_auto(stream_cursor) cursor = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        struct message message = {.kind = steps[i].kind,
                                  .stream = {steps[i].stream},
                                  .origin = bytes_of_text(ORIGIN_CAPTURE),
                                  .epoch = steps[i].epoch,
                                  .sequence = steps[i].sequence};
        g_auto(buffer) encoded = {0};
        struct error err;
        message_encode(&message, &encoded);
        cr_assert_eq(stream_admit(&cursor, (int64_t)i, buffer_bytes(&encoded), &message, &err), steps[i].want, "%s",
                     steps[i].why);
        cr_assert_eq(cursor.next_offset == (int64_t)i + 1, steps[i].want != STREAM_FAILED, "%s", steps[i].why);

        g_autoptr(json_t) saved = stream_cursor_to_json(&cursor);
        stream_cursor_clear(&cursor);
        stream_cursor_from_json(&cursor, saved);
    }
}

Test(stream, takes_no_sequence_number_from_a_replaced_writer_after_a_skip)
{
    static const struct {
        int64_t epoch, sequence;
        enum stream_verdict want;
    } steps[] = {{0, 7, STREAM_SKIP}, {6, 3, STREAM_ACCEPT}, {6, 5, STREAM_FAILED}};
    g_auto(stream_cursor) cursor = {0};
    stream_origin(&cursor, bytes_of_text(ORIGIN_CAPTURE))->epoch = 6;
    stream_cursor_skip_to(&cursor, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        struct message message = {.kind = MESSAGE_HEARTBEAT,
                                  .origin = bytes_of_text(ORIGIN_CAPTURE),
                                  .epoch = steps[i].epoch,
                                  .sequence = steps[i].sequence};
        struct error err;
        cr_assert_eq(stream_admit_decoded(&cursor, 10 + (int64_t)i, &message, &err), steps[i].want, "step %zu", i);
    }
}
