/* What a batch holds for a target that publishes events: every change to a row, in order, and where it came from.
 * Pure. */
#pragma once
#include "apply/lane.h"

struct journal_entry {
    uint32_t size; /* with the bytes that follow it */
    uint32_t mapping, version;
    uint32_t cells_length, before_length, unit_length, file_length;
    uint8_t action; /* an enum row_action */
    uint16_t key_count;
    bool replaces; /* a row with the same key, as far as the log tells */
    bool is_loaded, is_cascade;
    int32_t partition, log;
    struct place place;
    int64_t time, record, file_offset;
};

struct journal_source {
    size_t mapping;
    const struct message *message;
    int partition;
    struct place place; /* of the message in hand, which for a recycled change is not the change's own */
    bool is_loaded;
};

void journal_add(batch *rows, const struct lane *lane, const struct journal_source *source,
                 const struct effect *effect);

static inline const struct journal_entry *journal_next(const struct journal_entry *entry)
{
    return (const void *)((const uint8_t *)entry + entry->size);
}

static inline const uint8_t *journal_cells(const struct journal_entry *entry)
{
    return (const uint8_t *)(entry + 1);
}

/* The whole row as it was, or NULL. */
static inline const uint8_t *journal_before(const struct journal_entry *entry)
{
    return entry->before_length > 0 ? journal_cells(entry) + entry->cells_length : NULL;
}

static inline struct bytes journal_unit(const struct journal_entry *entry)
{
    return (struct bytes){entry->is_loaded ? NULL : journal_cells(entry) + entry->cells_length + entry->before_length,
                          entry->unit_length};
}

static inline struct bytes journal_file(const struct journal_entry *entry)
{
    const uint8_t *file = journal_cells(entry) + entry->cells_length + entry->before_length + entry->unit_length;
    return (struct bytes){entry->file_length > 0 ? file : NULL, entry->file_length};
}
