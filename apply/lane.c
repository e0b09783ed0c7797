#include "apply/lane.h"

/* Rows with no unique key cannot be updated or deleted one by one, so their table lists the changes instead.
 * No COBOL name begins with an underscore. */
static const struct column history_columns[] = {
    {"_partition", COLUMN_NUMBER, 9, 0},
    {"_commit", COLUMN_NUMBER, MOST_INTEGER_DIGITS, 0},
    {"_ordinal", COLUMN_NUMBER, MOST_INTEGER_DIGITS, 0},
    {"_operation", COLUMN_TEXT, 0, 0},
    {"_time", COLUMN_TIMESTAMP, 0, 0},
};
#define HISTORY_KEY_COUNT 4

static void lay_out_history(struct lane *lane)
{
    memcpy(lane->columns, history_columns, sizeof history_columns);
    memcpy(lane->columns + G_N_ELEMENTS(history_columns), lane->mapping->columns,
           lane->mapping->column_count * sizeof(struct column));
    lane->table.column_count += G_N_ELEMENTS(history_columns);
    lane->table.key_count = HISTORY_KEY_COUNT;
}

static void lay_out_keyed(struct lane *lane)
{
    const struct mapping *mapping = lane->mapping;
    size_t next = mapping->key_count;
    for (size_t i = 0; i < mapping->column_count; i++) {
        size_t place = 0;
        while (place < mapping->key_count && mapping->key[place] != i)
            place++;
        place = place < mapping->key_count ? place : next++;
        lane->columns[place] = mapping->columns[i];
        lane->origin[place] = i;
        lane->declared[i] = place;
    }
    lane->table.declared = lane->declared;
    for (size_t level = 0; level + 1 < mapping->level_count; level++)
        lane->table.prefixes[lane->table.prefix_count++] = mapping->levels[level].key_columns;
}

bool lane_init(struct lane *lane, const struct mapping *mapping, struct error *err)
{
    *lane = (struct lane){
        .mapping = mapping,
        .columns = g_new(struct column, mapping->column_count + G_N_ELEMENTS(history_columns)),
        .declared = g_new(size_t, mapping->column_count),
        .origin = g_new(size_t, mapping->column_count),
        .values = g_new(struct value, mapping->column_count),
    };
    lane->table = (struct table){.name = mapping->name,
                                 .columns = lane->columns,
                                 .column_count = mapping->column_count,
                                 .key_count = mapping->key_count};
    if (mapping->identity == IDENTITY_NONE)
        lay_out_history(lane);
    else
        lay_out_keyed(lane);
    lane->decoder = mapping_decoder_new(mapping, err);
    return lane->decoder != NULL;
}

void lane_clear(struct lane *lane)
{
    mapping_decoder_free(lane->decoder);
    g_free(lane->columns);
    g_free(lane->declared);
    g_free(lane->origin);
    g_free(lane->values);
    buffer_free(&lane->old_cells);
    buffer_free(&lane->new_cells);
}

bool lane_fit(struct lane *lane, const struct change *change, struct error *err)
{
    if (lane->mapping->identity != IDENTITY_ADDRESS)
        return true;
    if (change->organization == ORGANIZATION_KSDS) {
        error_set(err, ERROR_CONFIG, "mapping \"%s\" has no \"key\", but data set %s is a KSDS", lane->mapping->name,
                  lane->mapping->source);
        return error_set_hint(
            err,
            "Under \"key:\", list the fields in its %zu bytes at offset %d. \"ironwake layout list\" shows offsets.",
            change->key.length, change->key_start);
    }
    if (lane->mapping->address_unknown)
        lane->columns[0].name = change->organization == ORGANIZATION_RRDS ? "rrn" : "rba";
    return true;
}

static struct source_record record_of(const struct change *change, struct bytes image)
{
    return (struct source_record){change->key, change->key_start, image};
}

static void put_cells(const struct lane *lane, size_t count, struct buffer *cells)
{
    cells->length = 0;
    for (size_t i = 0; i < count; i++)
        row_put_value(cells, &lane->columns[i], &lane->values[lane->origin[i]]);
}

static void add_row(struct effect *effect, enum row_action action, const struct buffer *cells, size_t key_count)
{
    effect->rows[effect->row_count++] = (struct row_change){action, buffer_bytes(cells), key_count};
}

/* `was` and `is` say whether the record belonged in the table before and after. */
static void choose_rows(const struct lane *lane, enum decode_outcome was, enum decode_outcome is, bool unsure,
                        struct effect *effect)
{
    size_t key_count = lane->table.key_count;
    bool had_row = was != DECODE_FILTERED;
    bool same_key = had_row && is == DECODE_ROW && lane->old_cells.length <= lane->new_cells.length &&
                    memcmp(lane->old_cells.data, lane->new_cells.data, lane->old_cells.length) == 0;
    bool was_sure = was == DECODE_ROW && !unsure;
    if (had_row && !same_key)
        add_row(effect, was_sure ? ROW_DELETE : ROW_DELETE_IF_PRESENT, &lane->old_cells, key_count);
    if (same_key)
        add_row(effect, was_sure ? ROW_UPDATE : ROW_UPSERT, &lane->new_cells, key_count);
    else if (is == DECODE_ROW)
        add_row(effect, unsure ? ROW_UPSERT : ROW_INSERT, &lane->new_cells, key_count);
    if (is == DECODE_ROW)
        effect->counts_as = had_row ? COUNT_UPDATED : COUNT_INSERTED;
    else
        effect->counts_as = had_row ? COUNT_DELETED : COUNT_FILTERED;
}

static bool translate_keyed(struct lane *lane, const struct ended_change *ended, struct effect *effect,
                            struct error *err)
{
    const struct change *change = &ended->message.change;
    enum decode_outcome was = DECODE_FILTERED, is = DECODE_FILTERED;
    if (change->after.data != NULL) {
        struct source_record after = record_of(change, change->after);
        is = mapping_decode(lane->decoder, &after, lane->values, err);
        if (is == DECODE_INVALID)
            return false;
        if (is == DECODE_ROW)
            put_cells(lane, lane->table.column_count, &lane->new_cells);
    }
    /* Where the row's state is unsure, the before image does not say whether the table has it. */
    bool unsure = ended->unsure || change->operation == OPERATION_UPSERT || change->operation == OPERATION_CASCADE;
    if (change->operation != OPERATION_INSERT) {
        struct source_record before = record_of(change, change->before);
        was = mapping_decode_key(lane->decoder, &before, lane->values, err);
        if (was == DECODE_ROW || was == DECODE_UNSURE) {
            put_cells(lane, lane->table.key_count, &lane->old_cells);
        } else if (was == DECODE_INVALID && is == DECODE_ROW) {
            /* The old key cannot be read, so no row can have it. The new one may or may not be there. */
            was = DECODE_UNSURE;
            lane->old_cells.length = 0;
            buffer_append(&lane->old_cells, lane->new_cells.data,
                          cells_size(lane->new_cells.data, lane->table.key_count));
        } else if (was == DECODE_INVALID) {
            return false;
        }
    }
    choose_rows(lane, was, is, unsure, effect);
    return true;
}

struct history_entry {
    const struct ended_change *change;
    int partition;
    struct place place;
};

static void clear_values(struct lane *lane)
{
    for (size_t i = 0; i < lane->mapping->column_count; i++)
        lane->values[i].is_null = true;
}

static void add_history_row(struct lane *lane, const struct history_entry *entry, const char *operation,
                            struct effect *effect)
{
    struct buffer *cells = effect->row_count == 0 ? &lane->old_cells : &lane->new_cells;
    cells->length = 0;
    row_put_integer(cells, entry->partition);
    row_put_integer(cells, entry->place.commit_offset);
    row_put_integer(cells, entry->place.ordinal);
    row_put_text(cells, operation);
    row_put_integer(cells, entry->change->message.position.time);
    for (size_t i = 0; i < lane->mapping->column_count; i++)
        row_put_value(cells, &lane->mapping->columns[i], &lane->values[i]);
    add_row(effect, ROW_INSERT, cells, HISTORY_KEY_COUNT);
}

/* As much of the old record as can be read: a before image need not be valid. */
static enum decode_outcome decode_old_record(struct lane *lane, const struct change *change, struct error *err)
{
    struct source_record before = record_of(change, change->before);
    enum decode_outcome outcome =
        before.image.data != NULL ? mapping_decode(lane->decoder, &before, lane->values, err) : DECODE_INVALID;
    if (outcome != DECODE_INVALID)
        return outcome;
    clear_values(lane);
    return mapping_decode_key(lane->decoder, &before, lane->values, err);
}

static bool translate_history(struct lane *lane, const struct history_entry *entry, struct effect *effect,
                              struct error *err)
{
    const struct change *change = &entry->change->message.change;
    effect->counts_as = COUNT_FILTERED;
    if (change->operation != OPERATION_INSERT) {
        enum decode_outcome was = decode_old_record(lane, change, err);
        if (was == DECODE_INVALID && change_removes(change))
            return false;
        if (was == DECODE_ROW || was == DECODE_UNSURE) {
            add_history_row(lane, entry, change_removes(change) ? "delete" : "before", effect);
            effect->counts_as = change_removes(change) ? COUNT_DELETED : COUNT_UPDATED;
        }
    }
    if (change_removes(change))
        return true;
    struct source_record after = record_of(change, change->after);
    enum decode_outcome is = mapping_decode(lane->decoder, &after, lane->values, err);
    if (is == DECODE_ROW) {
        add_history_row(lane, entry, change->operation == OPERATION_INSERT ? "insert" : "update", effect);
        effect->counts_as = change->operation == OPERATION_INSERT ? COUNT_INSERTED : COUNT_UPDATED;
    }
    return is != DECODE_INVALID;
}

bool lane_translate(struct lane *lane, const struct ended_change *change, int partition, struct place place,
                    struct effect *effect, struct error *err)
{
    effect->row_count = 0;
    bool valid = lane->mapping->identity == IDENTITY_NONE
                     ? translate_history(lane, &(struct history_entry){change, partition, place}, effect, err)
                     : translate_keyed(lane, change, effect, err);
    effect->mended = mapping_decoder_take_mended(lane->decoder);
    return valid;
}

bool lane_translate_sweep(struct lane *lane, size_t level, const struct ended_change *change, int partition,
                          struct place place, struct effect *effect, struct error *err)
{
    size_t key_count = lane->mapping->levels[level].key_columns;
    effect->row_count = 0;
    clear_values(lane);
    if (!mapping_decode_ancestor(lane->decoder, level, change->message.change.key, lane->values, err))
        return false;
    if (lane->mapping->identity == IDENTITY_NONE) {
        add_history_row(lane, &(struct history_entry){change, partition, place}, "delete-parent", effect);
    } else {
        put_cells(lane, key_count, &lane->old_cells);
        add_row(effect, ROW_DELETE_UNDER, &lane->old_cells, key_count);
    }
    return true;
}
