/* A time for each of any number of roots, in bounded memory. A root is a hash. */
#pragma once
#include "base/bytes.h"

typedef struct root_times root_times;

/* `saved` is what root_times_save appended, or empty. */
root_times *root_times_new(struct bytes saved);
void root_times_free(root_times *times);
void root_times_save(const root_times *times, struct buffer *out);

void root_times_set(root_times *times, uint64_t root, int64_t time);
/* The one set last, or 0. */
int64_t root_times_get(const root_times *times, uint64_t root);
/* The latest that was set, or 0. */
int64_t root_times_latest(const root_times *times);
/* Beyond what memory holds, a root may count more than once. */
size_t root_times_count(const root_times *times);
void root_times_clear(root_times *times);
