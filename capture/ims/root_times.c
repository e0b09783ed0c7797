/* The newest are in a hash table. Each time that is full, it goes to a spool as a sorted run. */
#include "capture/ims/root_times.h"

#include "capture/log/spool.h"

#define RUN_PAIRS ((size_t)400000)

struct pair {
    uint64_t root;
    int64_t time;
};

struct root_times {
    GHashTable *newest; /* both the root and its time are the pointers themselves */
    struct spool runs;
    int64_t latest;
};

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(uint64_t));

static size_t stored_pairs(const root_times *times)
{
    return spool_length(&times->runs) / sizeof(struct pair);
}

static struct pair pair_at(const root_times *times, size_t index)
{
    struct pair pair;
    spool_read(&times->runs, index * sizeof pair, &pair, sizeof pair);
    return pair;
}

static int compare_roots(const void *left, const void *right)
{
    uint64_t a = ((const struct pair *)left)->root, b = ((const struct pair *)right)->root;
    return (a > b) - (a < b);
}

static GArray *newest_in_order(const root_times *times)
{
    GArray *pairs = g_array_sized_new(FALSE, FALSE, sizeof(struct pair), g_hash_table_size(times->newest));
    GHashTableIter each;
    gpointer root = NULL, time = NULL;
    for (g_hash_table_iter_init(&each, times->newest); g_hash_table_iter_next(&each, &root, &time);)
        g_array_append_vals(pairs, &(struct pair){GPOINTER_TO_SIZE(root), (int64_t)GPOINTER_TO_SIZE(time)}, 1);
    g_array_sort(pairs, compare_roots);
    return pairs;
}

void root_times_set(root_times *times, uint64_t root, int64_t time)
{
    g_hash_table_insert(times->newest, GSIZE_TO_POINTER(root), GSIZE_TO_POINTER(time));
    times->latest = MAX(times->latest, time);
    if (g_hash_table_size(times->newest) < RUN_PAIRS)
        return;
    g_autoptr(GArray) run = newest_in_order(times);
    spool_append(&times->runs, run->data, RUN_PAIRS * sizeof(struct pair));
    g_hash_table_remove_all(times->newest);
}

/* Hashes are spread evenly, so a root's value tells nearly where it lies, and a few reads find it. */
static int64_t search_run(const root_times *times, size_t first, uint64_t root)
{
    uint64_t least = 0, most = UINT64_MAX;
    for (size_t low = first, high = first + RUN_PAIRS; low < high;) {
        double share = (double)(root - least) / ((double)(most - least) + 1);
        size_t guess = MIN(low + (size_t)(share * (double)(high - low)), high - 1);
        struct pair found = pair_at(times, guess);
        if (found.root == root)
            return found.time;
        if (found.root < root) {
            low = guess + 1;
            least = found.root;
        } else {
            high = guess;
            most = found.root;
        }
    }
    return 0;
}

int64_t root_times_get(const root_times *times, uint64_t root)
{
    int64_t time = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(times->newest, GSIZE_TO_POINTER(root)));
    for (size_t end = stored_pairs(times); time == 0 && end > 0; end -= RUN_PAIRS)
        time = search_run(times, end - RUN_PAIRS, root);
    return time;
}

int64_t root_times_latest(const root_times *times)
{
    return times->latest;
}

size_t root_times_count(const root_times *times)
{
    return stored_pairs(times) + g_hash_table_size(times->newest);
}

void root_times_clear(root_times *times)
{
    g_hash_table_remove_all(times->newest);
    spool_free(&times->runs);
    times->latest = 0;
}

static void save_pair(struct pair pair, struct buffer *out)
{
    write_be64(buffer_extend(out, sizeof pair.root), pair.root);
    write_be64(buffer_extend(out, sizeof pair.time), (uint64_t)pair.time);
}

void root_times_save(const root_times *times, struct buffer *out)
{
    for (size_t i = 0; i < stored_pairs(times); i++)
        save_pair(pair_at(times, i), out);
    g_autoptr(GArray) newest = newest_in_order(times);
    for (guint i = 0; i < newest->len; i++)
        save_pair(g_array_index(newest, struct pair, i), out);
}

root_times *root_times_new(struct bytes saved)
{
    root_times *times = g_new0(root_times, 1);
    times->newest = g_hash_table_new(NULL, NULL);
    for (size_t at = 0; at + sizeof(struct pair) <= saved.length; at += sizeof(struct pair))
        root_times_set(times, read_be64(saved.data + at), (int64_t)read_be64(saved.data + at + sizeof(uint64_t)));
    return times;
}

void root_times_free(root_times *times)
{
    spool_free(&times->runs);
    g_hash_table_unref(times->newest);
    g_free(times);
}
