#include "apply/events/journal.h"

#include <stdalign.h>

static void add_entry(batch *rows, struct journal_entry entry, const struct bytes parts[4])
{
    entry.cells_length = (uint32_t)parts[0].length;
    entry.before_length = (uint32_t)parts[1].length;
    entry.unit_length = (uint32_t)parts[2].length;
    entry.file_length = (uint32_t)parts[3].length;
    size_t size = sizeof entry + parts[0].length + parts[1].length + parts[2].length + parts[3].length;
    entry.size = (uint32_t)(size + -size % alignof(struct journal_entry));
    uint8_t *at = mempcpy(batch_extend_journal(rows, entry.size), &entry, sizeof entry);
    for (size_t i = 0; i < 4; i++) {
        if (parts[i].length > 0)
            at = mempcpy(at, parts[i].data, parts[i].length);
    }
}

void journal_add(batch *rows, const struct lane *lane, const struct journal_source *source, const struct effect *effect)
{
    const struct message *message = source->message;
    struct journal_entry entry = {.mapping = (uint32_t)source->mapping,
                                  .version = (uint32_t)lane->mapping->version,
                                  .is_loaded = source->is_loaded,
                                  .is_cascade = message->change.operation == OPERATION_CASCADE,
                                  .partition = source->partition,
                                  .log = message->position.log,
                                  .place = source->place,
                                  .time = message->position.time,
                                  .record = message->position.record,
                                  .file_offset = message->position.offset};
    /* A row that follows the delete of another is under a new key. */
    entry.replaces =
        effect->row_count == 1 && effect->rows[0].action != ROW_DELETE_UNDER && effect->counts_as == COUNT_UPDATED;
    for (const struct row_change *row = effect->rows; row < effect->rows + effect->row_count; row++) {
        entry.action = (uint8_t)row->action;
        entry.key_count = (uint16_t)row->key_count;
        add_entry(rows, entry,
                  (struct bytes[]){row->cells, row->expected, source->is_loaded ? (struct bytes){0} : message->unit,
                                   message->position.file});
    }
}
