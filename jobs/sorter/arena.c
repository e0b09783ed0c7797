/* Keys are sorted seven bytes at a time, by a radix sort of a copy of those bytes in the entries, and ties go on to the
 * next seven. So a record is visited once a level, not once a comparison, and shared prefixes cost little. */
#include "jobs/sorter/arena.h"

enum { DIGITS = 7, KEY_GOES_ON = DIGITS + 1, FEW = 24, DEEPEST = 32 * DIGITS, LOOK_AHEAD = 8 };

bool arena_allocate(struct arena *held, size_t size)
{
    *held = (struct arena){.size = size - size % sizeof(struct arena_entry)};
    held->data = g_try_malloc(held->size);
    return held->data != NULL;
}

void arena_free(struct arena *held)
{
    g_free(held->data);
    *held = (struct arena){0};
}

void arena_empty(struct arena *held)
{
    held->used = held->count = 0;
}

/* The newest comes first. */
static struct arena_entry *entries_of(const struct arena *held)
{
    return (struct arena_entry *)(held->data + held->size) - held->count;
}

/* The bytes from `depth` on, padded with zeros, and below them how many there are, so that a prefix sorts first. */
static uint64_t digits_of(struct bytes key, size_t depth)
{
    size_t left = key.length - depth;
    if (left >= KEY_GOES_ON)
        return (read_be64(key.data + depth) & ~UINT64_C(0xFF)) | KEY_GOES_ON;
    uint64_t digits = left;
    for (size_t i = 0; i < left; i++)
        digits |= (uint64_t)key.data[depth + i] << (56 - 8 * i);
    return digits;
}

bool arena_add(struct arena *held, struct sorted_record record)
{
    /* The sort needs room for a second copy of the entries. */
    if (held->used + record_size(record) + 2 * (held->count + 1) * sizeof(struct arena_entry) > held->size)
        return false;
    record_write(held->data + held->used, record);
    held->count++;
    *entries_of(held) = (struct arena_entry){digits_of(record.key, 0), held->data + held->used};
    held->used += record_size(record);
    return true;
}

/* Records lie in the order of their arrival, so their addresses settle a tie. */
static int compare_entries(const void *left, const void *right)
{
    const struct arena_entry *a = left, *b = right;
    if (a->digits != b->digits)
        return a->digits < b->digits ? -1 : 1;
    int order = sorter_compare(record_at(a->record).key, record_at(b->record).key);
    return order != 0 ? order : (a->record > b->record) - (a->record < b->record);
}

static void sort_few(struct arena_entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct arena_entry moving = entries[i];
        size_t at = i;
        for (; at > 0 && compare_entries(&moving, &entries[at - 1]) < 0; at--)
            entries[at] = entries[at - 1];
        entries[at] = moving;
    }
}

static void distribute(const struct arena_entry *from, struct arena_entry *to, size_t count, unsigned shift)
{
    size_t places[256] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].digits >> shift) & 0xFF]++;
    for (size_t digit = 0, next = 0; digit < 256; digit++) {
        size_t having = places[digit];
        places[digit] = next;
        next += having;
    }
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].digits >> shift) & 0xFF]++] = from[i];
}

static void sort_digits(struct arena_entry *entries, struct arena_entry *spare, size_t count)
{
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++)
        varying |= entries[i].digits ^ entries[0].digits;
    struct arena_entry *from = entries, *to = spare;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (((varying >> shift) & 0xFF) == 0)
            continue;
        distribute(from, to, count, shift);
        struct arena_entry *filled = to;
        to = from;
        from = filled;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
}

static void load_digits(struct arena_entry *entries, size_t count, size_t depth)
{
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            __builtin_prefetch(entries[i + LOOK_AHEAD].record);
        entries[i].digits = digits_of(record_at(entries[i].record).key, depth);
    }
}

/* The keys agree in their first `depth` bytes, and the entries hold the digits that follow. */
static void sort_from(struct arena_entry *entries, struct arena_entry *spare, size_t count, size_t depth)
{
    if (count <= FEW) {
        sort_few(entries, count);
        return;
    }
    if (depth >= DEEPEST) {
        qsort(entries, count, sizeof *entries, compare_entries);
        return;
    }
    sort_digits(entries, spare, count);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && entries[end].digits == entries[start].digits;)
            end++;
        if (end - start > 1 && (entries[start].digits & 0xFF) == KEY_GOES_ON) {
            load_digits(entries + start, end - start, depth + DIGITS);
            sort_from(entries + start, spare, end - start, depth + DIGITS);
        }
    }
}

const struct arena_entry *arena_sort(struct arena *held)
{
    struct arena_entry *newest_first = entries_of(held), *entries = newest_first - held->count;
    for (size_t i = 0; i < held->count; i++)
        entries[i] = newest_first[held->count - 1 - i];
    sort_from(entries, newest_first, held->count, 0);
    return entries;
}
