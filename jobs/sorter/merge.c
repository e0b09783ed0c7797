#include "jobs/sorter/merge.h"

struct source {
    struct sorted_record record;
    struct run rest;
    struct buffer block;
    size_t next; /* where in the block the record after this one lies */
};

struct merge {
    const struct block_file *file;
    struct source *sources;
    size_t source_count;
    struct source **heap; /* the sources that have a record, the least on top */
    size_t heap_count;
    bool top_was_read;
};

static enum sorted_step advance(const struct block_file *file, struct source *from, struct error *err)
{
    if (from->next == from->block.length) {
        if (from->rest.start == from->rest.end)
            return SORTED_END;
        if (!block_file_read(file, &from->rest, &from->block, err))
            return SORTED_FAILED;
        from->next = 0;
    }
    from->record = record_at(from->block.data + from->next);
    from->next += record_size(from->record);
    __builtin_prefetch(from->block.data + from->next);
    return SORTED_RECORD;
}

static bool precedes(const struct source *a, const struct source *b)
{
    int order = sorter_compare(a->record.key, b->record.key);
    return order < 0 || (order == 0 && a < b);
}

static void sift_down(merge *merging, size_t at)
{
    struct source **heap = merging->heap, *moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < merging->heap_count; at = child) {
        child += child + 1 < merging->heap_count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

merge *merge_open(const struct block_file *file, const struct run *runs, size_t count, struct error *err)
{
    g_autoptr(merge) merging = g_new(merge, 1);
    *merging = (merge){.file = file,
                       .sources = g_new0(struct source, count),
                       .source_count = count,
                       .heap = g_new(struct source *, count)};
    for (size_t i = 0; i < count; i++) {
        merging->sources[i].rest = runs[i];
        enum sorted_step step = advance(file, &merging->sources[i], err);
        if (step == SORTED_FAILED)
            return NULL;
        if (step == SORTED_RECORD)
            merging->heap[merging->heap_count++] = &merging->sources[i];
    }
    for (size_t i = merging->heap_count / 2; i-- > 0;)
        sift_down(merging, i);
    return g_steal_pointer(&merging);
}

enum sorted_step merge_read(merge *merging, struct sorted_record *record, struct error *err)
{
    if (merging->top_was_read) {
        enum sorted_step step = advance(merging->file, merging->heap[0], err);
        if (step == SORTED_FAILED)
            return step;
        if (step == SORTED_END)
            merging->heap[0] = merging->heap[--merging->heap_count];
        sift_down(merging, 0);
    }
    merging->top_was_read = merging->heap_count > 0;
    if (merging->heap_count == 0)
        return SORTED_END;
    *record = merging->heap[0]->record;
    return SORTED_RECORD;
}

void merge_close(merge *merging)
{
    if (merging == NULL)
        return;
    for (size_t i = 0; i < merging->source_count; i++)
        buffer_free(&merging->sources[i].block);
    g_free(merging->sources);
    g_free(merging->heap);
    g_free(merging);
}
