/* A stable external sort in bounded memory. Keys compare as unsigned bytes, and a prefix comes first. Records go into
 * one checksummed work file, which any later phase or process can read back in order, any number of times.
 * Input that is already in order is only copied, so with empty keys this is a plain spool file. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

enum { SORTER_LONGEST_KEY = 1 << 16, SORTER_LONGEST_PAYLOAD = 1 << 28 };

struct work_file {
    const char *path;
    size_t memory; /* the most that sorting it may use, in bytes. Reading takes at most a quarter of that */
    bool durable;  /* it is synced when finished */
};

static inline int sorter_compare(struct bytes a, struct bytes b)
{
    size_t shared = MIN(a.length, b.length);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

typedef struct sorter sorter;
/* Replaces the file if it exists. */
sorter *sorter_open(struct work_file file, struct error *err);
/* Copies both. After a failure, only sorter_free may follow. */
bool sorter_add(sorter *sort, struct bytes key, struct bytes payload, struct error *err);
/* Completes the file and gives back the memory. Only sorter_free may follow. */
bool sorter_finish(sorter *sort, struct error *err);
void sorter_free(sorter *sort); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sorter, sorter_free)

struct sorted_record {
    struct bytes key, payload;
};

enum sorted_step { SORTED_RECORD, SORTED_END, SORTED_FAILED };

/* A file that proves damaged is deleted, so that the job's next try writes it again. */
typedef struct sorted_reader sorted_reader;
sorted_reader *sorted_open(struct work_file file, struct error *err);
/* How many records the file holds. */
int64_t sorted_count(const sorted_reader *reader);
/* Equal keys come in the order in which they were added. The record lasts until the next call. */
enum sorted_step sorted_read(sorted_reader *reader, struct sorted_record *record, struct error *err);
void sorted_close(sorted_reader *reader); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sorted_reader, sorted_close)
