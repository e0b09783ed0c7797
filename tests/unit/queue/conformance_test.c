/* What every back end of the queue must do. Kafka's turn needs the broker that QUEUE names, as scripts/test sets it. */
#include "support/scratch.h"

#include "base/avro_binary.h"
#include "base/clock.h"
#include "queue/queue.h"

static struct error err;
static struct queue_settings settings;
static queue *handle;
static char *topic;

static void connect_to(enum queue_kind kind)
{
    const char *url = g_getenv("QUEUE");
    if (kind == QUEUE_KAFKA && (url == NULL || !g_str_has_prefix(url, "kafka://"))) {
        cr_skip_test("QUEUE names no Kafka broker");
        return;
    }
    settings = (struct queue_settings){
        kind, (char *)(kind == QUEUE_KAFKA ? url + strlen("kafka://") : scratch_path("queue.db")), NULL};
    handle = queue_open(&settings, (struct queue_use){.writes = true, .patience = 60 * SECOND}, &err);
    assert_ok(handle != NULL, err);
    topic = g_strdup_printf("conformance-%08x%08x", g_random_int(), g_random_int());
}

static void disconnect(void)
{
    queue_close(handle);
    g_free(topic);
    scratch_remove();
}

TestSuite(local_queue, .fini = disconnect);
TestSuite(kafka_queue, .fini = disconnect);

#define ON_BOTH(name)                                                                                                  \
    static void name(void);                                                                                            \
    Test(local_queue, name)                                                                                            \
    {                                                                                                                  \
        connect_to(QUEUE_LOCAL);                                                                                       \
        name();                                                                                                        \
    }                                                                                                                  \
    Test(kafka_queue, name)                                                                                            \
    {                                                                                                                  \
        connect_to(QUEUE_KAFKA);                                                                                       \
        name();                                                                                                        \
    }                                                                                                                  \
    static void name(void)

static queue_writer *start_writing(int partitions)
{
    assert_ok(queue_ensure_topic(handle, topic, partitions, RETAIN_A_WEEK, &err), err);
    queue_writer *writer = queue_writer_open(handle, topic, partitions, &err);
    assert_ok(writer != NULL, err);
    return writer;
}

static void write_text(queue_writer *writer, int partition, const char *text)
{
    assert_ok(queue_write(writer, partition, &(struct queue_record){.value = bytes_of_text(text)}, &err), err);
}

ON_BOTH(creates_a_topic_once_and_keeps_its_partition_count)
{
    int count = -1;
    assert_ok(queue_count_partitions(handle, topic, &count, &err), err);
    cr_assert_eq(count, 0);
    assert_ok(queue_ensure_topic(handle, topic, 3, RETAIN_A_WEEK, &err), err);
    assert_ok(queue_ensure_topic(handle, topic, 3, RETAIN_A_WEEK, &err), err);
    assert_ok(queue_count_partitions(handle, topic, &count, &err), err);
    cr_assert_eq(count, 3);
    cr_assert_not(queue_ensure_topic(handle, topic, 2, RETAIN_A_WEEK, &err));
    cr_assert_eq(err.kind, ERROR_CONFIG);
}

ON_BOTH(keeps_order_within_a_partition_and_reads_from_any_offset)
{
    enum { COUNT = 40000 };
    g_autoptr(queue_writer) writer = start_writing(2);
    char text[300];
    for (int i = 0; i < COUNT; i++) {
        g_snprintf(text, sizeof text, "%*d", 1 + i % 290, i);
        write_text(writer, i % 2, text);
    }
    assert_ok(queue_flush(writer, &err), err);
    struct offsets held;
    assert_ok(queue_offsets(handle, topic, 1, &held, &err), err);
    cr_assert(held.first == 0 && held.end == COUNT / 2);

    g_autoptr(queue_reader) reader = queue_reader_open(handle, topic, 1, 777, &err);
    assert_ok(reader != NULL, err);
    struct queue_record record;
    int64_t next = 777, wrong = 0;
    for (; queue_read_until(reader, held.end, &record, &err) == QUEUE_RECORD; next++) {
        g_snprintf(text, sizeof text, "%*d", (int)(1 + (2 * next + 1) % 290), (int)(2 * next + 1));
        wrong += record.offset != next || !bytes_equal(record.value, bytes_of_text(text));
    }
    cr_assert(next == held.end && wrong == 0);
    cr_assert_eq(queue_read(reader, 20 * MILLISECOND, &record, &err), QUEUE_NOTHING);
}

ON_BOTH(keeps_keys_headers_and_absent_values_and_stamps_the_time_of_publishing)
{
    g_autoptr(queue_writer) writer = start_writing(1);
    g_auto(buffer) headers = {0};
    avro_put_bytes(&headers, bytes_of_text("cause"));
    avro_put_optional(&headers, bytes_of_text("bad sign"));
    avro_put_bytes(&headers, bytes_of_text("none"));
    avro_put_optional(&headers, (struct bytes){0});
    int64_t before = g_get_real_time() - SECOND;
    assert_ok(queue_write(writer, 0,
                          &(struct queue_record){.key = bytes_of_text("k"), .headers = buffer_bytes(&headers)}, &err),
              err);
    write_text(writer, 0, "");
    assert_ok(queue_flush(writer, &err), err);

    g_autoptr(queue_reader) reader = queue_reader_open(handle, topic, 0, 0, &err);
    struct queue_record record;
    assert_ok(queue_read_until(reader, 2, &record, &err) == QUEUE_RECORD, err);
    cr_assert(bytes_equal(record.key, bytes_of_text("k")) && record.value.data == NULL);
    cr_assert(bytes_equal(record.headers, buffer_bytes(&headers)));
    cr_assert(record.time >= before && record.time <= g_get_real_time());
    assert_ok(queue_read_until(reader, 2, &record, &err) == QUEUE_RECORD, err);
    cr_assert(record.key.data == NULL && record.value.data != NULL && record.value.length == 0 &&
              record.headers.length == 0);
}

ON_BOTH(a_receipt_shows_where_someone_else_wrote)
{
    g_autoptr(queue_writer) ours = start_writing(1);
    g_autoptr(queue_writer) theirs = start_writing(1);
    write_text(ours, 0, "first");
    assert_ok(queue_flush(ours, &err), err);
    struct receipt receipt = queue_take_receipt(ours, 0);
    cr_assert(receipt.end == 1 && receipt.foreign == -1);
    write_text(theirs, 0, "between");
    assert_ok(queue_flush(theirs, &err), err);
    write_text(ours, 0, "second");
    assert_ok(queue_flush(ours, &err), err);
    receipt = queue_take_receipt(ours, 0);
    cr_assert(receipt.end == 3 && receipt.foreign == 1);
    cr_assert_eq(queue_take_receipt(ours, 0).foreign, -1);
}

ON_BOTH(a_reader_at_the_end_gets_what_is_sent_later)
{
    g_autoptr(queue_writer) writer = start_writing(1);
    g_autoptr(queue_reader) reader = queue_reader_open(handle, topic, 0, 0, &err);
    struct queue_record record;
    cr_assert_eq(queue_read(reader, 20 * MILLISECOND, &record, &err), QUEUE_NOTHING);
    write_text(writer, 0, "late");
    assert_ok(queue_send(writer, &err), err);
    assert_ok(queue_read_until(reader, 1, &record, &err) == QUEUE_RECORD, err);
    cr_assert(bytes_equal(record.value, bytes_of_text("late")));
}

ON_BOTH(an_offset_past_the_end_is_a_loss_and_never_a_jump)
{
    g_autoptr(queue_writer) writer = start_writing(1);
    cr_assert_null(queue_reader_open(handle, topic, 0, 5, &err));
    cr_assert_eq(err.kind, ERROR_DAMAGED);
    cr_assert_not_null(strstr(err.cause, "no longer has offset 5"), "%s", err.cause);
}

ON_BOTH(trimming_keeps_the_offsets_and_names_what_a_reader_missed)
{
    g_autoptr(queue_writer) writer = start_writing(1);
    struct offsets held;
    for (int64_t end = 2; end <= 4; end += 2) {
        write_text(writer, 0, "one");
        write_text(writer, 0, "two");
        assert_ok(queue_flush(writer, &err) && queue_trim(handle, topic, 0, end, &err) &&
                      queue_offsets(handle, topic, 0, &held, &err),
                  err);
        cr_assert(held.first == end && held.end == end);
    }
    cr_assert_null(queue_reader_open(handle, topic, 0, 1, &err));
    cr_assert_not_null(strstr(err.cause, "offsets 1 to 3"), "%s", err.cause);
}

Test(kafka_queue, refuses_settings_that_could_lose_changes_under_any_name)
{
    char *unsafe[][3] = {{"acks", "1"},
                         {"request.required.acks", "0"},
                         {"enable.idempotence", "false"},
                         {"auto.offset.reset", "latest"},
                         {"delivery.timeout.ms", "5000"},
                         {"no.such.setting", "1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(unsafe); i++) {
        cr_assert_not(queue_check(&(struct queue_settings){QUEUE_KAFKA, "127.0.0.1:1", unsafe[i]}, &err));
        cr_assert_eq(err.kind, ERROR_CONFIG, "%s: %s", unsafe[i][0], err.cause);
    }
    connect_to(QUEUE_KAFKA);
    settings.kafka = (char *[]){"acks", "-1", "compression.type", "zstd", NULL};
    assert_ok(queue_check(&settings, &err), err);
}

Test(local_queue, looking_does_not_create_the_file)
{
    assert_ok(queue_check(&(struct queue_settings){QUEUE_LOCAL, (char *)scratch_path("none.db"), NULL}, &err), err);
    cr_assert_not(g_file_test(scratch_path("none.db"), G_FILE_TEST_EXISTS));
}

Test(local_queue, a_flipped_bit_is_damage)
{
    connect_to(QUEUE_LOCAL);
    queue_writer *writer = start_writing(1);
    write_text(writer, 0, "a balance of 100");
    assert_ok(queue_flush(writer, &err), err);
    queue_writer_close(writer);
    queue_close(handle);

    g_autofree char *file = NULL;
    gsize size = 0;
    cr_assert(g_file_get_contents(settings.address, &file, &size, NULL));
    *(char *)memmem(file, size, "100", 3) = '9';
    cr_assert(g_file_set_contents(settings.address, file, (gssize)size, NULL));
    handle = queue_open(&settings, (struct queue_use){0}, &err);
    g_autoptr(queue_reader) reader = queue_reader_open(handle, topic, 0, 0, &err);
    struct queue_record record;
    cr_assert_eq(queue_read(reader, 0, &record, &err), QUEUE_FAILED);
    cr_assert_eq(err.kind, ERROR_DAMAGED);
}
