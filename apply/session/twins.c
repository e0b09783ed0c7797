/* Keeps a change away from the row of another record whose key decodes alike. Where every insert is checked, the
 * second of two such records is a conflict. But an upsert, or a delete that does not expect its row, would go through.
 * The table has no raw keys to tell by, so those stop apply if its rows' keys are spelled in another way too. */
#include "apply/session/parts.h"

#include "schema/mapping_layout.h"

static bool is_checked(const struct mapping *mapping, const struct lane_input *input, const struct effect *effect)
{
    enum operation operation = input->message->change.operation;
    /* Under "adaptive" the second insert is skipped, and its record's later changes find the first one's row. */
    if (input->unsure || operation == OPERATION_UPSERT ||
        (mapping->on_conflict == ON_CONFLICT_ADAPTIVE && operation != OPERATION_INSERT))
        return false;
    for (size_t i = 0; i < effect->row_count; i++) {
        enum row_action action = effect->rows[i].action;
        if (action == ROW_UPSERT || action == ROW_DELETE_IF_PRESENT)
            return !mapping_filters(mapping);
    }
    return true;
}

static struct spellings spelling_in(const session *work, size_t mapping, const struct message *message)
{
    const struct mapping *version = mapping_at(work->settings->mappings[mapping], message->position.time);
    return work->lanes[mapping].keeps_records || version->distinct_keys
               ? (struct spellings){0}
               : spelling_of(version, message->change.key, message->change.key_start);
}

static bool refuse_if_ambiguous(const session *work, size_t mapping, struct spellings spelling, struct error *err)
{
    const struct mapping *shape = work->lanes[mapping].mapping;
    int column = spellings_differ(work->point.tallies[mapping].spellings, spelling);
    if (column < 0 || (size_t)column >= shape->key_count)
        return true;
    error_set(err, ERROR_DATA,
              "this change may reach another record's row: table \"%s\" has keys whose \"%s\" has another sign code or "
              "padding than this one's, and two such keys can decode alike",
              shape->name, shape->columns[shape->key[column]].name);
    return error_set_hint(err, "Run \"ironwake check --data\" on an unload. If it finds no keys that decode alike, set "
                               "\"distinct_keys: true\" in the mapping. Otherwise keep them apart with \"bytes: true\" "
                               "on that field, and load the table anew.");
}

bool twins_check_change(session *work, size_t mapping, const struct lane_input *input, const struct effect *effect,
                        struct error *err)
{
    /* A load's own inserts are all checked, and it notes their spellings itself. */
    if (effect->row_count == 0 || work->loading)
        return true;
    struct spellings spelling = spelling_in(work, mapping, input->message);
    /* Events meet no table, so none is checked. */
    if ((session_is_lenient(work, mapping) || work->target->ops->publish != NULL ||
         !is_checked(work->lanes[mapping].mapping, input, effect)) &&
        !refuse_if_ambiguous(work, mapping, spelling, err))
        return false;
    if (effect->counts_as != COUNT_DELETED && effect->counts_as != COUNT_FILTERED)
        spellings_add(&work->point.tallies[mapping].spellings, spelling);
    return true;
}

bool twins_check_sweep(const session *work, size_t mapping, const struct message *message, struct error *err)
{
    const GArray *owners = work->last_route->own;
    /* A table with a row for each such ancestor answers for it. */
    for (guint i = 0; i < owners->len; i++) {
        if (!mapping_filters(work->lanes[g_array_index(owners, struct stop, i).mapping].mapping))
            return true;
    }
    return refuse_if_ambiguous(work, mapping, spelling_in(work, mapping, message), err);
}
