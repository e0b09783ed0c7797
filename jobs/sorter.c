/* Records go straight to the file for as long as they come in order. From the first that does not, they are gathered in
 * an arena, and each arenaful is sorted and written as a run. The runs are merged as they are read back; only when they
 * are too many for the memory are some merged beforehand. Runs stay in the order of arrival, which keeps it stable. */
#include "jobs/sorter.h"

#include "base/shutdown.h"
#include "jobs/sorter/arena.h"
#include "jobs/sorter/merge.h"

enum { MOST_RUNS = 256, LOOK_AHEAD = 6 };

struct sorter {
    struct block_file file;
    size_t memory;
    struct arena arena; /* not allocated while the input is in order */
    struct buffer block;
    size_t last_record; /* where in `block` the run's last record lies. A run with records has some in `block` */
    size_t longest_block;
    int64_t run_start;
    GArray *runs;
    int64_t records;
};

struct sorted_reader {
    struct block_file file;
    int64_t records;
    merge *merging;
};

static bool write_block(sorter *sort, struct error *err)
{
    struct bytes body = buffer_bytes(&sort->block);
    sort->longest_block = MAX(sort->longest_block, body.length);
    sort->block.length = 0;
    return body.length == 0 || block_file_append(&sort->file, body, err);
}

static bool extend_run(sorter *sort, struct sorted_record record, struct error *err)
{
    if (sort->block.length + record_size(record) > BLOCK_SIZE && !write_block(sort, err))
        return false;
    sort->last_record = sort->block.length;
    record_write(buffer_extend(&sort->block, record_size(record)), record);
    return true;
}

static bool end_run(sorter *sort, struct error *err)
{
    if (!write_block(sort, err))
        return false;
    struct run ended = {sort->run_start, sort->file.length};
    if (ended.end > ended.start)
        g_array_append_val(sort->runs, ended);
    sort->run_start = ended.end;
    return true;
}

static bool continues_run(const sorter *sort, struct bytes key)
{
    return sort->block.length == 0 || sorter_compare(record_at(sort->block.data + sort->last_record).key, key) <= 0;
}

/* Ends the run first, if `record` cannot follow in it. */
static bool write_anywhere(sorter *sort, struct sorted_record record, struct error *err)
{
    return (continues_run(sort, record.key) || end_run(sort, err)) && extend_run(sort, record, err);
}

static bool write_arena(sorter *sort, struct error *err)
{
    size_t count = sort->arena.count;
    if (count == 0)
        return true;
    const struct arena_entry *entries = arena_sort(&sort->arena);
    bool written = write_anywhere(sort, record_at(entries[0].record), err);
    for (size_t i = 1; written && i < count; i++) {
        for (size_t line = 0; line < 4 && i + LOOK_AHEAD < count; line++)
            __builtin_prefetch(entries[i + LOOK_AHEAD].record + 64 * line);
        written = extend_run(sort, record_at(entries[i].record), err);
    }
    arena_empty(&sort->arena);
    return written;
}

sorter *sorter_open(struct work_file file, struct error *err)
{
    g_autoptr(sorter) sort = g_new(sorter, 1);
    *sort = (sorter){.memory = MAX(file.memory, BLOCK_SIZE),
                     .longest_block = BLOCK_SIZE,
                     .runs = g_array_new(FALSE, FALSE, sizeof(struct run))};
    return block_file_create(&sort->file, file, err) ? g_steal_pointer(&sort) : NULL;
}

bool sorter_add(sorter *sort, struct bytes key, struct bytes payload, struct error *err)
{
    if (key.length > SORTER_LONGEST_KEY || payload.length > SORTER_LONGEST_PAYLOAD)
        return error_set(err, ERROR_DATA,
                         "cannot sort a key of %zu bytes with a record of %zu: the limits are %d and %d", key.length,
                         payload.length, SORTER_LONGEST_KEY, SORTER_LONGEST_PAYLOAD);
    struct sorted_record record = {key, payload};
    sort->records++;
    if (sort->arena.data == NULL) {
        if (continues_run(sort, key))
            return extend_run(sort, record, err);
        if (!arena_allocate(&sort->arena, sort->memory)) {
            error_set(err, ERROR_FAILED, "could not get %zu MiB of memory to sort in", sort->memory >> 20);
            return error_set_hint(err, "Ask for less, as with --set jobs.memory=64MiB.");
        }
    }
    if (arena_add(&sort->arena, record))
        return true;
    return write_arena(sort, err) && (arena_add(&sort->arena, record) || write_anywhere(sort, record, err));
}

static bool merge_into_run(sorter *sort, const struct run *runs, size_t count, struct error *err)
{
    g_autoptr(merge) merging = merge_open(&sort->file, runs, count, err);
    if (merging == NULL)
        return false;
    struct sorted_record record;
    enum sorted_step step;
    while ((step = merge_read(merging, &record, err)) == SORTED_RECORD) {
        if (shutdown_requested())
            return error_set(err, ERROR_FAILED, "stopped on request");
        if (!extend_run(sort, record, err))
            return false;
    }
    if (step == SORTED_FAILED)
        return false;
    for (size_t i = 0; i < count; i++)
        block_file_release(&sort->file, runs[i]);
    return end_run(sort, err);
}

/* One pass that merges neighbours, `width` at a time, and stops as soon as `width` runs are left. */
static bool reduce_runs(sorter *sort, size_t width, struct error *err)
{
    g_autoptr(GArray) old = sort->runs;
    sort->runs = g_array_new(FALSE, FALSE, sizeof(struct run));
    for (size_t at = 0, taken; at < old->len; at += taken) {
        size_t left = old->len - at, excess = MAX(sort->runs->len + left, width) - width;
        const struct run *next = &g_array_index(old, struct run, at);
        taken = MIN(MIN(width, left), excess + 1);
        if (taken == 1)
            g_array_append_vals(sort->runs, next, 1);
        else if (!merge_into_run(sort, next, taken, err))
            return false;
    }
    return true;
}

bool sorter_finish(sorter *sort, struct error *err)
{
    if (!write_arena(sort, err) || !end_run(sort, err))
        return false;
    arena_free(&sort->arena);
    size_t width = CLAMP(sort->memory / 4 / sort->longest_block, 2, MOST_RUNS);
    while (sort->runs->len > width) {
        if (!reduce_runs(sort, width, err))
            return false;
    }
    return block_file_finish(&sort->file, sort->runs, sort->records, err);
}

void sorter_free(sorter *sort)
{
    if (sort == NULL)
        return;
    block_file_close(&sort->file);
    arena_free(&sort->arena);
    buffer_free(&sort->block);
    g_array_unref(sort->runs);
    g_free(sort);
}

sorted_reader *sorted_open(struct work_file file, struct error *err)
{
    g_autoptr(sorted_reader) reader = g_new0(sorted_reader, 1);
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct run));
    if (!block_file_open(&reader->file, file.path, runs, &reader->records, err))
        return NULL;
    reader->merging = merge_open(&reader->file, (const struct run *)(void *)runs->data, runs->len, err);
    return reader->merging != NULL ? g_steal_pointer(&reader) : NULL;
}

int64_t sorted_count(const sorted_reader *reader)
{
    return reader->records;
}

enum sorted_step sorted_read(sorted_reader *reader, struct sorted_record *record, struct error *err)
{
    return merge_read(reader->merging, record, err);
}

void sorted_close(sorted_reader *reader)
{
    if (reader == NULL)
        return;
    merge_close(reader->merging);
    block_file_close(&reader->file);
    g_free(reader);
}
