/* Bytes that may outgrow memory. All but the newest go to a file in $TMPDIR that has no name, and so goes with the
 * process. Where that cannot be written they stay in memory, with a warning. Zeroed, it is empty. */
#pragma once
#include "base/bytes.h"

struct spool {
    struct buffer tail;
    size_t stored; /* how many come before those of `tail` */
    bool has_file, cannot_store;
    int file;
};

static inline size_t spool_length(const struct spool *spool)
{
    return spool->stored + spool->tail.length;
}

void spool_append(struct spool *spool, const void *data, size_t length);
void spool_read(const struct spool *spool, size_t at, void *out, size_t length);
/* Keeps the first `length` bytes. */
void spool_cut(struct spool *spool, size_t length);
void spool_free(struct spool *spool);
