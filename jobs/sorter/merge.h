/* Reads several runs of a work file as one. Of equal keys, the earlier run's come first. */
#pragma once
#include "jobs/sorter/blocks.h"

typedef struct merge merge;
/* Borrows `file`. */
merge *merge_open(const struct block_file *file, const struct run *runs, size_t count, struct error *err);
enum sorted_step merge_read(merge *merging, struct sorted_record *record, struct error *err);
void merge_close(merge *merging); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(merge, merge_close)
