#include "jobs/sorter.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scratch.h"

TestSuite(sorter, .fini = scratch_remove);

enum { KIB = 1024, MIB = 1024 * KIB };

/* Its payload starts with its number. */
struct sample {
    GBytes *key;
    uint32_t number;
    size_t payload_length;
};

static struct bytes key_of(const struct sample *sample)
{
    return (struct bytes){g_bytes_get_data(sample->key, NULL), g_bytes_get_size(sample->key)};
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;
    struct bytes first = key_of(a), second = key_of(b);
    for (size_t i = 0; i < MIN(first.length, second.length); i++) {
        if (first.data[i] != second.data[i])
            return first.data[i] - second.data[i];
    }
    return first.length != second.length ? (int)first.length - (int)second.length : (int)a->number - (int)b->number;
}

static struct bytes payload_of(const struct sample *sample, struct buffer *out)
{
    out->length = 0;
    buffer_append(out, &sample->number, sizeof sample->number);
    memset(buffer_extend(out, sample->payload_length), (int)(sample->number & 0xFF), sample->payload_length);
    return buffer_bytes(out);
}

enum shape { RANDOM, TINY_ALPHABET, LONG_PREFIX, RISING, FALLING, NEARLY_RISING, EMPTY, SHAPES };

static GBytes *make_key(enum shape shape, uint32_t number, GRand *random)
{
    uint8_t key[400] = {0};
    size_t length = 4;
    if (shape == RANDOM || shape == TINY_ALPHABET || shape == LONG_PREFIX) {
        size_t start = shape == LONG_PREFIX ? 300 : 0;
        length = start + (size_t)g_rand_int_range(random, 0, 18);
        for (size_t i = start; i < length; i++)
            key[i] = (uint8_t)(shape == RANDOM ? g_rand_int(random) : 0xFF * (g_rand_int(random) % 8 == 0));
    } else {
        write_be32(key, shape == FALLING ? ~number : shape == NEARLY_RISING && number % 5000 == 4999 ? 7 : number / 2);
    }
    return g_bytes_new(key, shape == EMPTY ? 0 : length);
}

static void assert_holds(struct work_file file, const struct sample *samples, uint32_t count)
{
    struct error err = {0};
    g_auto(buffer) payload = {0};
    g_autoptr(sorted_reader) reader = sorted_open(file, &err);
    assert_ok(reader != NULL, err);
    cr_assert_eq(sorted_count(reader), count);
    struct sorted_record record;
    uint32_t right = 0;
    while (right < count && sorted_read(reader, &record, &err) == SORTED_RECORD &&
           bytes_equal(record.key, key_of(&samples[right])) &&
           bytes_equal(record.payload, payload_of(&samples[right], &payload)))
        right++;
    cr_assert_eq(right, count, "record %u is wrong: %s", right, err.cause);
    cr_assert_eq(sorted_read(reader, &record, &err), SORTED_END);
    cr_assert_eq(sorted_read(reader, &record, &err), SORTED_END);
}

/* Every thousandth payload is `outsize` bytes longer. */
static void assert_sorts(enum shape shape, uint32_t count, size_t memory, size_t outsize)
{
    struct error err = {0};
    struct work_file file = {scratch_path("sorted"), memory, false};
    g_autoptr(GRand) random = g_rand_new_with_seed(shape);
    g_autofree struct sample *samples = g_new0(struct sample, count + 1);
    g_auto(buffer) payload = {0};
    g_autoptr(sorter) sort = sorter_open(file, &err);
    bool added = sort != NULL;
    for (uint32_t i = 0; added && i < count; i++) {
        samples[i] = (struct sample){make_key(shape, i, random), i, i % 50 + (i % 1000 == 1 ? outsize : 0)};
        added = sorter_add(sort, key_of(&samples[i]), payload_of(&samples[i], &payload), &err);
    }
    assert_ok(added && sorter_finish(sort, &err), err);
    qsort(samples, count, sizeof *samples, compare_samples);
    assert_holds(file, samples, count);
    for (uint32_t i = 0; i < count; i++)
        g_bytes_unref(samples[i].key);
}

Test(sorter, is_a_stable_sort_in_one_run_several_and_several_passes)
{
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        assert_sorts(shape, 20000, 16 * MIB, 0);
        assert_sorts(shape, 30000, MIB, 0);
        assert_sorts(shape, 12000, 64 * KIB, 0);
    }
}

Test(sorter, sorts_no_record_and_a_few)
{
    for (uint32_t count = 0; count < 30; count++)
        assert_sorts(TINY_ALPHABET, count, MIB, 0);
}

Test(sorter, keeps_the_order_around_records_larger_than_its_memory)
{
    assert_sorts(TINY_ALPHABET, 6000, 128 * KIB, 200 * KIB);
}

static bool write_numbers(struct work_file file, uint32_t count, uint32_t stride, size_t *most_used, struct error *err)
{
    static const uint8_t payload[100];
    size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
    g_autoptr(sorter) sort = sorter_open(file, err);
    for (uint32_t i = 0; sort != NULL && i < count; i++) {
        uint8_t key[4];
        write_be32(key, i * stride);
        if (!sorter_add(sort, (struct bytes){key, sizeof key}, (struct bytes){payload, sizeof payload}, err))
            return false;
    }
    if (most_used != NULL)
        *most_used = MAX(mallinfo2().uordblks + mallinfo2().hblkhd, before) - before;
    return sort != NULL && sorter_finish(sort, err);
}

Test(sorter, stays_within_its_memory_and_needs_hardly_any_for_input_in_order)
{
    struct error err = {0};
    size_t used = 0;
    struct work_file file = {scratch_path("sorted"), 2 * MIB, true};
    assert_ok(write_numbers(file, 100000, 2654435761U, &used, &err), err);
    cr_assert_leq(used, file.memory + 256 * KIB);
    assert_ok(write_numbers(file, 100000, 1, &used, &err), err);
    cr_assert_leq(used, 256 * KIB);
}

static bool reads_to_the_end(struct work_file file, struct error *err)
{
    g_autoptr(sorted_reader) reader = sorted_open(file, err);
    struct sorted_record record;
    enum sorted_step step = SORTED_FAILED;
    while (reader != NULL && (step = sorted_read(reader, &record, err)) == SORTED_RECORD)
        continue;
    return step == SORTED_END;
}

Test(sorter, finds_any_changed_byte_and_any_cut_and_deletes_the_file)
{
    struct error err = {0};
    struct work_file file = {scratch_path("sorted"), MIB, false};
    assert_ok(write_numbers(file, 3, 2654435761U, NULL, &err) && reads_to_the_end(file, &err), err);
    g_autofree char *whole = NULL;
    size_t length = 0;
    cr_assert(g_file_get_contents(file.path, &whole, &length, NULL));
    for (size_t at = 0; at < 2 * length; at++) {
        g_autofree char *copy = g_memdup2(whole, length);
        if (at < length)
            copy[at] ^= 0x10;
        cr_assert(
            g_file_set_contents_full(file.path, copy, (gssize)(at < length ? length : at - length), 0, 0600, NULL));
        cr_assert_not(reads_to_the_end(file, &err), "at %zu", at);
        cr_assert_not_null(strstr(err.cause, "is damaged"), "%s", err.cause);
        cr_assert_neq(access(file.path, F_OK), 0);
    }
}

Test(sorter, reports_a_write_that_fails_wherever_it_does)
{
    struct error err = {0};
    struct work_file file = {scratch_path("sorted"), 64 * KIB, false};
    struct stat status;
    struct rlimit limit;
    assert_ok(write_numbers(file, 3000, 2654435761U, NULL, &err), err);
    cr_assert(stat(file.path, &status) == 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0);
    signal(SIGXFSZ, SIG_IGN);
    for (off_t short_by = 1; short_by < status.st_size; short_by = short_by * 3 / 2 + 1) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)(status.st_size - short_by), limit.rlim_max});
        bool written = write_numbers(file, 3000, 2654435761U, NULL, &err);
        setrlimit(RLIMIT_FSIZE, &limit);
        cr_assert_not(written);
        cr_assert_not_null(strstr(err.hint, "jobs.work_dir"), "%s", err.cause);
    }
}

Test(sorter, refuses_a_key_past_the_limit)
{
    static const uint8_t key[SORTER_LONGEST_KEY + 1];
    struct error err = {0};
    g_autoptr(sorter) sort = sorter_open((struct work_file){scratch_path("sorted"), MIB, false}, &err);
    assert_ok(sorter_add(sort, (struct bytes){key, SORTER_LONGEST_KEY}, (struct bytes){0}, &err), err);
    cr_assert_not(sorter_add(sort, (struct bytes){key, sizeof key}, (struct bytes){0}, &err));
    cr_assert_eq(err.kind, ERROR_DATA);
}
