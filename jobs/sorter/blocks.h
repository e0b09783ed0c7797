/* A work file's format. Numbers are in the machine's order: the file never travels.
 *
 *   file:   block... index-block offset-of-the-index(8)
 *   block:  checksum(8) length(4) body        the checksum is seeded with the block's offset
 *   record: key-length(4) payload-length(4) key payload, whole within one block's body
 *   index:  record-count(8), then each run's start(8) and end(8)
 *
 * A run is a range of blocks whose records are in order. */
#pragma once
#include "jobs/sorter.h"

enum { BLOCK_SIZE = 64 << 10, RECORD_HEADER = 8 };

struct run {
    int64_t start, end;
};

struct block_file {
    char *path;
    int descriptor;
    bool durable;
    int64_t length;
    int64_t written_back; /* how much has been sent on its way to the disk */
};

static inline size_t record_size(struct sorted_record record)
{
    return RECORD_HEADER + record.key.length + record.payload.length;
}

static inline void record_write(uint8_t *at, struct sorted_record record)
{
    uint32_t lengths[2] = {(uint32_t)record.key.length, (uint32_t)record.payload.length};
    memcpy(at, lengths, RECORD_HEADER);
    if (record.key.length > 0)
        memcpy(at + RECORD_HEADER, record.key.data, record.key.length);
    if (record.payload.length > 0)
        memcpy(at + RECORD_HEADER + record.key.length, record.payload.data, record.payload.length);
}

static inline struct sorted_record record_at(const uint8_t *at)
{
    uint32_t lengths[2];
    memcpy(lengths, at, RECORD_HEADER);
    return (struct sorted_record){{at + RECORD_HEADER, lengths[0]}, {at + RECORD_HEADER + lengths[0], lengths[1]}};
}

/* `file` must be closed whether or not these succeed. */
bool block_file_create(struct block_file *file, struct work_file named, struct error *err);
/* Appends the file's runs to `runs`, an array of struct run. */
bool block_file_open(struct block_file *file, const char *path, GArray *runs, int64_t *records, struct error *err);
void block_file_close(struct block_file *file);

bool block_file_append(struct block_file *file, struct bytes body, struct error *err);
/* Writes the index, and syncs a durable file. */
bool block_file_finish(struct block_file *file, const GArray *runs, int64_t records, struct error *err);
/* Replaces `body` with the first block of `rest`, and takes that block off `rest`. */
bool block_file_read(const struct block_file *file, struct run *rest, struct buffer *body, struct error *err);
/* Gives the disk space of a run that is no longer needed back, where the file system can. */
void block_file_release(struct block_file *file, struct run unused);
