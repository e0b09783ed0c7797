/* Reads one partition of a folder of condense files back: the entries of all its files, in commit order, each once. */
#pragma once
#include "queue/condensed/entry.h"
#include "queue/queue.h"

typedef struct condensed_reader condensed_reader;

/* Takes the cuts up to `last`, as index_read_cut gave it, that hold offsets from `offset` on. */
condensed_reader *condensed_open(const char *folder, const json_t *last, int64_t offset, struct error *err);
void condensed_close(condensed_reader *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(condensed_reader, condensed_close)

/* Reads all their files against their checksums. Fails with ERROR_DAMAGED if one is missing or damaged. */
bool condensed_verify(const condensed_reader *reader, struct error *err);

/* The entry lasts until the next call. QUEUE_NOTHING is the end. */
enum queue_step condensed_read(condensed_reader *reader, struct condensed_entry *entry, struct error *err);
/* The number of the last entry's cut. */
int64_t condensed_cut(const condensed_reader *reader);
