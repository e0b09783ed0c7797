/* Writes and checksums files on a thread of its own, and past the page cache where the file system allows: filling the
 * cache with what nobody will soon read costs more than decoding it. */
#pragma once
#include "base/bytes.h"

typedef struct spout spout;
spout *spout_new(void);
void spout_free(spout *thread); /* accepts NULL; close its files first */

typedef struct spout_file spout_file;
/* NULL, with errno set, if it cannot be created. */
spout_file *spout_create(spout *thread, const char *path);
void spout_close(spout_file *file); /* accepts NULL */

/* Both give 0, or the errno of a write that has failed by now. */

/* Takes `head`'s bytes and then `data`'s, and leaves both empty. */
int spout_write(spout_file *file, struct buffer *head, struct buffer *data);
/* Makes the file durable. Only spout_close may follow. */
int spout_finish(spout_file *file, uint64_t *checksum);
