#include "apply/raise/move_exceptions.h"

#include "apply/exceptions/ledger.h"
#include "apply/outlet.h"

struct move {
    const struct apply_settings *settings;
    struct target *target;
    struct raise raise;
    GPtrArray *ids;         /* of the living entries of the partition in hand */
    struct buffer *waiting; /* for each partition, what is to be published there */
    int64_t moved;

    /* Of the entry in hand: */
    int destination; /* -1 if it is damaged */
    struct buffer old_cells, new_cells;
};

bool move_exceptions_prepare(struct target *handle, struct error *err)
{
    bool exists;
    return ledger_table_open(handle, true, &exists, err);
}

/* No change supersedes one to a history table, and its row is named after the partition that it came in. */
static void note_id(void *context, const struct ledger_row *row)
{
    struct move *move = context;
    for (size_t i = 0; i < move->settings->mapping_count; i++) {
        const struct mapping *mapping = move->settings->mappings[i];
        if (mapping->identity == IDENTITY_NONE &&
            bytes_equal(row->values[LEDGER_MAPPING].bytes, bytes_of_text(mapping->name)))
            return;
    }
    g_ptr_array_add(move->ids, bytes_to_text(row->values[LEDGER_ID].bytes));
}

static void place_entry(void *context, const struct ledger_row *row)
{
    struct move *move = context;
    struct diverted diverted;
    if (!diverted_decode(&diverted, row->values[LEDGER_MESSAGE].bytes, &(struct error){0}))
        return;
    move->destination = change_partition(&diverted.change.change, move->raise.to);
    /* One from another stream may have come in any partition. */
    if (move->destination % move->raise.from != row->values[LEDGER_PARTITION].number)
        move->destination = (int)row->values[LEDGER_PARTITION].number;
    struct ledger_row placed = *row;
    placed.values[LEDGER_PARTITION].number = move->destination;
    ledger_row_encode(row, LEDGER_WHOLE, &move->old_cells);
    ledger_row_encode(&placed, LEDGER_WHOLE, &move->new_cells);
    if (move->destination >= move->raise.from && row->values[LEDGER_FOREIGN].number == 0 &&
        row->values[LEDGER_DISMISSED_AT].number == 0) {
        g_auto(buffer) encoded = {0};
        outlet_queue(&move->waiting[move->destination], TO_EXCEPTIONS, &diverted.exception, &encoded);
    }
}

static bool move_entry(struct move *move, const struct ledger_row *key, struct error *err)
{
    const struct table *table = ledger_table(LEDGER_WHOLE);
    move->destination = -1;
    if (!ledger_table_read(move->target, LEDGER_WHOLE, key, table->key_count, place_entry, move, err))
        return false;
    if (move->destination < 0)
        return error_set(err, ERROR_DAMAGED, "exception %.*s is damaged", BYTES_FORMAT(key->values[LEDGER_ID].bytes));
    if (move->destination < move->raise.from)
        return true;
    const uint8_t *old_row = move->old_cells.data, *new_row = move->new_cells.data;
    struct step steps[] = {{table, STATEMENT_DELETE, table->key_count, &old_row, 1, 0},
                           {table, STATEMENT_INSERT, table->key_count, &new_row, 1, 0}};
    size_t done;
    move->moved++;
    return move->target->ops->write(move->target, steps, G_N_ELEMENTS(steps), &done, err);
}

static bool move_from(struct move *move, int partition, struct error *err)
{
    struct ledger_row key = {{[LEDGER_PIPELINE] = value_of_text(move->settings->pipeline),
                              [LEDGER_PARTITION] = {.number = partition},
                              [LEDGER_LIVE] = {.number = 1}}};
    g_ptr_array_set_size(move->ids, 0);
    bool sound = ledger_table_read(move->target, LEDGER_LIVING, &key, ledger_table(LEDGER_LIVING)->key_count, note_id,
                                   move, err);
    for (guint i = 0; sound && i < move->ids->len; i++) {
        key.values[LEDGER_ID] = value_of_text(move->ids->pdata[i]);
        sound = move_entry(move, &key, err);
    }
    for (int child = partition + move->raise.from; child < move->raise.to; child += move->raise.from) {
        outlet *out = outlet_new(move->settings, child);
        sound = sound && outlet_publish(out, buffer_bytes(&move->waiting[child]), err);
        outlet_free(out);
        buffer_free(&move->waiting[child]);
    }
    return sound;
}

bool move_exceptions(const struct apply_settings *settings, struct target *handle, struct raise raise, int64_t *moved,
                     struct error *err)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct buffer *waiting = g_new0(struct buffer, raise.to);
    struct move move = {.settings = settings, .target = handle, .raise = raise, .ids = ids, .waiting = waiting};
    bool sound = true;
    for (int i = 0; sound && i < raise.from; i++)
        sound = move_from(&move, i, err);
    buffer_free(&move.old_cells);
    buffer_free(&move.new_cells);
    *moved = move.moved;
    return sound;
}
