/* As many records as fit in a fixed amount of memory, and their stable sort. Pure. */
#pragma once
#include "jobs/sorter/blocks.h"

struct arena_entry {
    uint64_t digits; /* the part of the key that is being sorted on */
    const uint8_t *record;
};

/* Starts as {0}. Records fill it from the front and their entries from the back. */
struct arena {
    uint8_t *data;
    size_t size, used, count;
};

/* False if the system refuses that much. Pages that stay unused cost nothing. */
bool arena_allocate(struct arena *held, size_t size);
void arena_free(struct arena *held);
/* False if there is no room. */
bool arena_add(struct arena *held, struct sorted_record record);
/* Returns `held->count` entries in order. After it, only arena_empty or arena_free may follow. */
const struct arena_entry *arena_sort(struct arena *held);
void arena_empty(struct arena *held);
