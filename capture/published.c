#include "capture/published.h"

#include "queue/raise.h"

#define RESTART_POINT_VERSION 1
#define GAPS_KEPT 100
#define DIFFERENCES_KEPT 32

struct published *published_new(int partition_count)
{
    struct published *state = g_new0(struct published, 1);
    state->partition_count = partition_count;
    state->partitions = g_new0(struct published_partition, partition_count);
    for (int i = 0; i < partition_count; i++)
        state->partitions[i].marks = g_array_new(FALSE, TRUE, sizeof(struct mark));
    state->units = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, NULL, g_free);
    state->gaps = json_array();
    state->keys = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, NULL, g_free);
    state->differences = json_object();
    return state;
}

void published_free(struct published *state)
{
    if (state == NULL)
        return;
    for (int i = 0; i < state->partition_count; i++) {
        stream_cursor_clear(&state->partitions[i].cursor);
        g_array_unref(state->partitions[i].marks);
    }
    g_free(state->partitions);
    g_hash_table_unref(state->units);
    json_decref(state->gaps);
    json_decref(state->reader);
    buffer_free(&state->reader_pieces.text);
    g_hash_table_unref(state->keys);
    json_decref(state->differences);
    json_decref(state->raise);
    g_free(state);
}

static struct open_unit *add_unit(struct published *state, struct bytes id, int64_t began)
{
    size_t size = sizeof(struct open_unit) + state->partition_count * sizeof(struct share);
    struct open_unit *unit = g_malloc0(size + id.length);
    unit->id = (struct bytes){memcpy((uint8_t *)unit + size, id.data, id.length), id.length};
    unit->began = began;
    g_hash_table_replace(state->units, &unit->id, unit);
    return unit;
}

void published_widen(struct published *state, int partition_count)
{
    int before = state->partition_count;
    state->partition_count = partition_count;
    state->partitions = g_renew(struct published_partition, state->partitions, partition_count);
    for (int i = before; i < partition_count; i++)
        state->partitions[i] = (struct published_partition){.marks = g_array_copy(state->partitions[i % before].marks),
                                                            .order_time = state->partitions[i % before].order_time};
    g_autoptr(GHashTable) narrow = state->units;
    state->units = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, NULL, g_free);
    GHashTableIter each;
    g_hash_table_iter_init(&each, narrow);
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct open_unit *old = value;
        struct open_unit *unit = add_unit(state, old->id, old->began);
        unit->latest = old->latest;
        unit->open_shares = old->open_shares;
        memcpy(unit->shares, old->shares, before * sizeof(struct share));
    }
}

static void set_changes(struct open_unit *unit, int partition, int64_t changes)
{
    unit->open_shares += (changes > 0) - (unit->shares[partition].changes > 0);
    unit->shares[partition].changes = changes;
}

static void fold_marker(struct published *state, struct open_unit *unit, int partition, const struct message *message)
{
    struct share *share = &unit->shares[partition];
    enum outcome outcome = message->marker.outcome;
    bool ended = false;
    if (message_is_operators(message))
        share->settled = MAX(share->settled, message->marker.changes);
    else if (outcome == OUTCOME_IN_DOUBT)
        share->in_doubt = true;
    else
        ended = outcome != OUTCOME_SAVEPOINT;
    /* A settled unit that is not in doubt stays, since its log may yet go on with it. */
    if (ended || (share->in_doubt && share->settled >= share->changes))
        set_changes(unit, partition, 0);
    if (unit->open_shares == 0)
        g_hash_table_remove(state->units, &unit->id);
}

static void set_mark(struct published_partition *partition, guint log, struct mark mark)
{
    if (log >= partition->marks->len)
        g_array_set_size(partition->marks, log + 1);
    g_array_index(partition->marks, struct mark, log) = mark;
}

static void fold_gap(struct published *state, const struct note *note)
{
    g_autoptr(json_t) gap = json_from_bytes(note->text);
    json_array_append(state->gaps, json_object_get(gap, "what"));
    if (json_array_size(state->gaps) > GAPS_KEPT)
        json_array_remove(state->gaps, 0);
}

static void set_key(struct published *state, struct bytes source, struct key_shape shape)
{
    struct known_key *key = g_hash_table_lookup(state->keys, &source);
    if (key == NULL) {
        key = g_malloc(sizeof *key + source.length);
        key->source = (struct bytes){memcpy(key + 1, source.data, source.length), source.length};
        g_hash_table_insert(state->keys, &key->source, key);
    }
    key->shape = shape;
}

static void fold_captured(struct published *state, int partition, const struct message *message)
{
    const struct position *at = &message->position;
    const struct change *change = &message->change;
    /* What a raise publishes is not read from a log. */
    if (state->raise != NULL)
        return;
    set_mark(&state->partitions[partition], (guint)at->log, (struct mark){at->record, at->time, at->part});
    if (message->kind == MESSAGE_CHANGE && change->organization != ORGANIZATION_IMS)
        set_key(state, change->source,
                (struct key_shape){change->organization, change->key_start, (int32_t)change->key.length});
}

static int64_t epoch_at(const json_t *history, size_t index)
{
    return g_ascii_strtoll(json_string_value(json_array_get(history, index)), NULL, 10);
}

/* After its origin, a diff's id starts with its epoch, which gives the order whichever partition is read first. */
static void fold_difference(struct published *state, const struct message *commit)
{
    g_autofree char *origin = bytes_to_text(commit->origin);
    g_autofree char *id = bytes_to_text(commit->unit);
    if (!g_str_has_prefix(origin, ORIGIN_DIFF) || strlen(id) <= strlen(origin))
        return;
    if (json_object_get(state->differences, origin) == NULL)
        json_object_set_new(state->differences, origin, json_array());
    json_t *history = json_object_get(state->differences, origin);
    const char *ending = id + strlen(origin) + 1;
    int64_t epoch = g_ascii_strtoll(ending, NULL, 10);
    size_t place = json_array_size(history);
    while (place > 0 && epoch_at(history, place - 1) > epoch)
        place--;
    if (place == 0 || epoch_at(history, place - 1) < epoch)
        json_array_insert_new(history, place, json_string(ending));
    if (json_array_size(history) > DIFFERENCES_KEPT)
        json_array_remove(history, 0);
}

static void pass_time(struct published *state, int partition, int64_t time)
{
    state->partitions[partition].order_time = MAX(state->partitions[partition].order_time, time);
    state->order_time = MAX(state->order_time, time);
}

void published_fold(struct published *state, int partition, const struct message *message)
{
    if (message->kind == MESSAGE_HEARTBEAT || message->kind == MESSAGE_RESTART)
        pass_time(state, partition, message->note.order_time);
    if (message->kind == MESSAGE_GAP && partition == 0)
        fold_gap(state, &message->note);
    if (message->kind == MESSAGE_RAISE)
        state->partitions[partition].raised_to = raise_of_note(&message->note).to;
    if (message->kind != MESSAGE_CHANGE && message->kind != MESSAGE_MARKER)
        return;
    const struct position *at = &message->position;
    if (message_is_captured(message))
        fold_captured(state, partition, message);
    else if (message->kind == MESSAGE_MARKER && message->marker.outcome == OUTCOME_COMMIT)
        fold_difference(state, message);
    struct open_unit *unit = g_hash_table_lookup(state->units, &message->unit);
    if (unit == NULL && message->kind == MESSAGE_CHANGE)
        unit = add_unit(state, message->unit, at->time);
    if (unit != NULL)
        unit->latest = MAX(unit->latest, at->time);
    if (message->kind == MESSAGE_CHANGE) {
        set_changes(unit, partition, message->change.ordinal);
    } else {
        pass_time(state, partition, message->marker.order_time);
        if (unit != NULL)
            fold_marker(state, unit, partition, message);
    }
}

json_t *pieces_join(struct pieces *pieces, const struct message *message)
{
    if (message->kind != MESSAGE_RESTART)
        return NULL;
    if (message->note.piece == 0) {
        pieces->text.length = 0;
        pieces->epoch = message->epoch;
        pieces->next = 0;
    }
    if (message->epoch != pieces->epoch || message->note.piece != pieces->next)
        return NULL;
    buffer_append(&pieces->text, message->note.text.data, message->note.text.length);
    if (++pieces->next < message->note.pieces)
        return NULL;
    pieces->next = 0;
    return json_from_bytes(buffer_bytes(&pieces->text));
}

enum stream_verdict published_admit(struct published *state, int partition, int64_t offset, struct bytes encoded,
                                    struct message *message, struct error *err)
{
    enum stream_verdict verdict = stream_admit(&state->partitions[partition].cursor, offset, encoded, message, err);
    if (verdict != STREAM_ACCEPT)
        return verdict;
    published_fold(state, partition, message);
    /* A diff's restart point only repeats an earlier one's `reader`. */
    g_autoptr(json_t) point = message_is_captured(message) ? pieces_join(&state->reader_pieces, message) : NULL;
    if (point != NULL) {
        json_decref(state->reader);
        state->reader = json_incref(json_object_get(point, "reader"));
    }
    return verdict;
}

enum novelty published_compare(const struct published *state, int partition, const struct position *position)
{
    const GArray *marks = state->partitions[partition].marks;
    if (state->raise != NULL || (guint)position->log >= marks->len)
        return POSITION_NEW;
    const struct mark *mark = &g_array_index(marks, struct mark, position->log);
    if (position->record != mark->record)
        return position->record > mark->record ? POSITION_NEW : POSITION_PUBLISHED;
    if (position->part != mark->part)
        return position->part > mark->part ? POSITION_NEW : POSITION_PUBLISHED;
    return position->time == mark->time ? POSITION_PUBLISHED : POSITION_CONTRADICTED;
}

bool published_any_change(const struct published *state)
{
    for (int i = 0; i < state->partition_count; i++) {
        if (state->partitions[i].marks->len > 0)
            return true;
    }
    return false;
}

struct share open_unit_rest(const struct published *state, const struct open_unit *unit)
{
    struct share total = {0};
    for (const struct share *share = unit->shares; share < unit->shares + state->partition_count; share++) {
        total.changes += MAX(share->changes - share->settled, 0);
        total.in_doubt |= share->in_doubt;
    }
    return total;
}

static int compare_age(gconstpointer a, gconstpointer b)
{
    const struct open_unit *left = *(struct open_unit *const *)a;
    const struct open_unit *right = *(struct open_unit *const *)b;
    return (left->began > right->began) - (left->began < right->began);
}

GPtrArray *published_unsettled(const struct published *state)
{
    GPtrArray *units = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->units);
    for (gpointer unit; g_hash_table_iter_next(&each, NULL, &unit);) {
        if (open_unit_rest(state, unit).changes > 0)
            g_ptr_array_add(units, unit);
    }
    g_ptr_array_sort(units, compare_age);
    return units;
}

static json_t *partition_to_json(const struct published_partition *partition)
{
    json_t *marks = json_array();
    for (guint log = 0; log < partition->marks->len; log++) {
        const struct mark *mark = &g_array_index(partition->marks, struct mark, log);
        json_array_append_new(marks,
                              json_pack("[I i I]", (json_int_t)mark->record, mark->part, (json_int_t)mark->time));
    }
    return json_pack("{so so sI}", "cursor", stream_cursor_to_json(&partition->cursor), "marks", marks, "order_time",
                     (json_int_t)partition->order_time);
}

/* [began, latest, then for each open share: partition, changes, settled, in doubt] */
static json_t *unit_to_json(const struct published *state, const struct open_unit *unit)
{
    json_t *saved = json_pack("[I I]", (json_int_t)unit->began, (json_int_t)unit->latest);
    for (int i = 0; i < state->partition_count; i++) {
        const struct share *share = &unit->shares[i];
        const int64_t numbers[] = {i, share->changes, share->settled, share->in_doubt};
        for (size_t n = 0; share->changes > 0 && n < G_N_ELEMENTS(numbers); n++)
            json_array_append_new(saved, json_integer(numbers[n]));
    }
    return saved;
}

static json_t *keys_to_json(const struct published *state)
{
    json_t *keys = json_object();
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->keys);
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct known_key *key = value;
        json_object_setn_new(keys, (const char *)key->source.data, key->source.length,
                             json_pack("[i i i]", key->shape.organization, key->shape.start, key->shape.length));
    }
    return keys;
}

json_t *published_to_json(const struct published *state)
{
    json_t *partitions = json_array();
    for (int i = 0; i < state->partition_count; i++)
        json_array_append_new(partitions, partition_to_json(&state->partitions[i]));
    json_t *units = json_object();
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->units);
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct open_unit *unit = value;
        json_object_setn_new(units, (const char *)unit->id.data, unit->id.length, unit_to_json(state, unit));
    }
    return json_pack("{si so so sI sO so sO sO* sO*}", "version", RESTART_POINT_VERSION, "partitions", partitions,
                     "units", units, "order_time", (json_int_t)state->order_time, "gaps", state->gaps, "keys",
                     keys_to_json(state), "differences", state->differences, "reader", state->reader, "raise",
                     state->raise);
}

static int64_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

static void partition_from_json(struct published_partition *partition, const json_t *saved)
{
    stream_cursor_from_json(&partition->cursor, json_object_get(saved, "cursor"));
    partition->order_time = json_member_integer(saved, "order_time");
    size_t log;
    json_t *mark;
    json_array_foreach (json_object_get(saved, "marks"), log, mark) {
        set_mark(partition, (guint)log,
                 (struct mark){
                     .record = integer_at(mark, 0), .part = (int32_t)integer_at(mark, 1), .time = integer_at(mark, 2)});
    }
}

static void unit_from_json(struct published *state, const char *id, const json_t *saved)
{
    struct open_unit *unit = add_unit(state, bytes_of_text(id), integer_at(saved, 0));
    unit->latest = integer_at(saved, 1);
    for (size_t at = 2; at + 4 <= json_array_size(saved); at += 4) {
        int partition = (int)CLAMP(integer_at(saved, at), 0, state->partition_count - 1);
        set_changes(unit, partition, integer_at(saved, at + 1));
        unit->shares[partition].settled = integer_at(saved, at + 2);
        unit->shares[partition].in_doubt = integer_at(saved, at + 3) != 0;
    }
}

struct published *published_from_json(const json_t *saved, struct error *err)
{
    if (json_member_integer(saved, "version") != RESTART_POINT_VERSION) {
        error_set(err, ERROR_FAILED, "cannot read a restart point of version %d; this ironwake reads version %d",
                  (int)json_member_integer(saved, "version"), RESTART_POINT_VERSION);
        error_set_hint(err, "Upgrade to the release that wrote it.");
        return NULL;
    }
    const json_t *partitions = json_object_get(saved, "partitions");
    int partition_count = (int)MAX(json_array_size(partitions), 1);
    struct published *state = published_new(partition_count);
    for (int i = 0; i < partition_count; i++)
        partition_from_json(&state->partitions[i], json_array_get(partitions, i));
    const char *id;
    json_t *unit;
    json_object_foreach (json_object_get(saved, "units"), id, unit)
        unit_from_json(state, id, unit);
    json_t *key;
    json_object_foreach (json_object_get(saved, "keys"), id, key)
        set_key(state, bytes_of_text(id),
                (struct key_shape){(enum organization)integer_at(key, 0), (int32_t)integer_at(key, 1),
                                   (int32_t)integer_at(key, 2)});
    json_object_update(state->differences, json_object_get(saved, "differences"));
    state->order_time = json_member_integer(saved, "order_time");
    json_array_extend(state->gaps, json_object_get(saved, "gaps"));
    state->reader = json_incref(json_object_get(saved, "reader"));
    state->raise = json_incref(json_object_get(saved, "raise"));
    return state;
}
