#include "apply/session_parts.h"

#include <inttypes.h>

#include "base/avro_binary.h"
#include "base/clock.h"

/* The partitions share these. Two batches exist at a time. */
#define BATCH_BYTES ((size_t)48 * 1024 * 1024)
#define OPEN_UNIT_BYTES ((size_t)24 * 1024 * 1024)
#define EXCEPTION_BYTES ((size_t)8 * 1024 * 1024)
#define BATCH_CHANGES 250000
/* How long messages that change no row may wait for their checkpoint while more keep coming. */
#define CHECKPOINT_INTERVAL (2 * SECOND)

/* A batch's tables, after those of the mappings. */
enum { OWN_UNITS, OWN_LEDGER_INSERTS, OWN_LEDGER_UPDATES, OWN_TABLES };

static size_t share_of(const session *work, size_t bytes)
{
    return MAX(bytes / (size_t)work->settings->partitions, (size_t)4 * 1024 * 1024);
}

bool session_batch_reaches(const session *work, int quarters)
{
    return work->filled.changes * 4 >=
               search_batch_limit(work->search, work->place.commit_offset, BATCH_CHANGES) * quarters ||
           batch_size(work->filling) * 4 >= share_of(work, BATCH_BYTES) * (size_t)quarters;
}

bool session_await(session *work, struct error *err)
{
    if (writer_wait(work->writer, err))
        return true;
    work->suspects = work->written;
    work->suspects.at_commit = writer_failed_to_commit(work->writer);
    return false;
}

static void store_chunk(void *context, struct bytes unit, int64_t chunk, struct bytes data)
{
    session *work = context;
    struct row_change change = state_chunk_change(work->unit_owner, unit, chunk, data, &work->cells);
    batch_add(work->filling, work->settings->mapping_count + OWN_UNITS, false, &change);
}

static void store_ledger_row(void *context, enum ledger_view view, const struct row_change *change)
{
    session *work = context;
    struct row_change row = *change;
    /* A load's replay may divert a change that was diverted before. */
    if (work->wanted != NULL && row.action == ROW_INSERT)
        row.action = ROW_UPSERT;
    batch_add(work->filling,
              work->settings->mapping_count + (view == LEDGER_WHOLE ? OWN_LEDGER_INSERTS : OWN_LEDGER_UPDATES), false,
              &row);
}

static bool fetch_chunk(void *context, struct bytes unit, int64_t chunk, struct buffer *data, struct error *err)
{
    session *work = context;
    return session_await(work, err) && state_read_chunk(work->target, work->unit_owner, unit, chunk, data, err);
}

static bool submit(session *work, bool commits, struct error *err)
{
    if (!session_await(work, err))
        return false;
    struct parcel parcel = {.rows = work->filling, .commits = commits && work->wanted == NULL};
    /* As late as can be, so that a transaction that fails seldom leaves exceptions in the topic. */
    if (commits || work->exceptions.length >= EXCEPTION_BYTES) {
        parcel.exceptions = work->exceptions;
        work->exceptions = (struct buffer){0};
    }
    if (commits) {
        assembler_save(work->units, share_of(work, OPEN_UNIT_BYTES) / 2);
        parcel.checkpoint = checkpoint_to_json(&work->point);
        parcel.next_offset = work->submitted_offset = work->point.cursor.next_offset;
        work->submitted_at = g_get_monotonic_time();
    }
    writer_submit(work->writer, parcel);
    work->part_written = !commits;
    work->filling = work->writing;
    work->writing = parcel.rows;
    /* A deferred constraint fails at the commit, though that may bring no rows of its own. */
    if (work->filled.changes > 0)
        work->written = work->filled;
    work->filled = (struct stretch){0};
    batch_reset(work->filling);
    return true;
}

bool session_write_part(session *work, struct error *err)
{
    return submit(work, false, err);
}

void session_note_change(session *work)
{
    if (work->filled.changes++ == 0)
        work->filled.first = work->place;
    work->filled.last_offset = work->place.commit_offset;
}

bool session_clear_the_way(session *work, struct error *err)
{
    return ((batch_is_empty(work->filling) && work->filled.changes == 0) || submit(work, false, err)) &&
           session_await(work, err);
}

enum refusal session_try_batch(session *work, struct error *err)
{
    bool checks_deferred = work->checks_at_once || work->search->deferred_offset == work->place.commit_offset;
    enum refusal refusal = writer_try(work->writer, work->filling, checks_deferred, err);
    batch_reset(work->filling);
    work->written = (struct stretch){.first = work->place, .last_offset = work->place.commit_offset, .changes = 1};
    work->part_written = true;
    return refusal;
}

static bool has_rows(const session *work)
{
    return work->filled.changes > 0 || work->part_written || !batch_is_empty(work->filling);
}

static bool has_news(const session *work)
{
    return work->submitted_offset != work->point.cursor.next_offset;
}

bool session_is_busy(session *work)
{
    return has_news(work) || !writer_is_idle(work->writer);
}

bool session_finish(session *work, struct error *err)
{
    return (!has_news(work) || submit(work, true, err)) && session_await(work, err);
}

bool session_tend(session *work, bool starved, struct error *err)
{
    if (!writer_is_idle(work->writer))
        return true;
    if (has_news(work) &&
        (starved || has_rows(work) || g_get_monotonic_time() - work->submitted_at >= CHECKPOINT_INTERVAL))
        return submit(work, true, err);
    return session_await(work, err);
}

bool session_leave(session *work, struct error *err)
{
    return submit(work, true, err) && session_await(work, err);
}

static bool assemble(session *work, assembler *units, const struct message *message, const struct queue_record *record,
                     struct error *err)
{
    work->place = (struct place){record->offset, 0};
    work->message = record->value;
    work->marker = message;
    if (g_hash_table_size(work->restored) > 0)
        g_hash_table_remove_all(work->restored);
    return assembler_add(units, message, record->value, record->offset, err);
}

static bool take_message(session *work, const struct message *message, const struct queue_record *record,
                         struct error *err)
{
    if (message->kind == MESSAGE_GAP)
        return take_gap(work, &message->note, err);
    if (message->kind == MESSAGE_EXCEPTION)
        return take_recycled(work, record->value, err);
    if (message->kind != MESSAGE_CHANGE && message->kind != MESSAGE_MARKER)
        return true;
    if (work->point.open_gap != NULL && bytes_equal(message->origin, bytes_of_text(ORIGIN_CAPTURE)) &&
        !close_gap(work, message->position.time, err))
        return false;
    if (message->kind == MESSAGE_MARKER && !message_is_operators(message))
        work->point.last_marker_time = MAX(work->point.last_marker_time, message->position.time);
    if (message->kind == MESSAGE_MARKER && message->marker.outcome == OUTCOME_COMMIT) {
        work->point.last_commit_offset = record->offset;
        work->point.last_commit_time = MAX(work->point.last_commit_time, message->marker.order_time);
    }
    return assemble(work, work->units, message, record, err);
}

struct replaying {
    session *work;
    assembler *units;
};

static bool replay_message(void *context, const struct message *message, const struct queue_record *record,
                           struct error *err)
{
    const struct replaying *replaying = context;
    session *work = replaying->work;
    if (!assemble(work, replaying->units, message, record, err))
        return false;
    if (assembler_size(replaying->units) < share_of(work, OPEN_UNIT_BYTES))
        return true;
    assembler_save(replaying->units, 0);
    return session_write_part(work, err);
}

bool session_replay(session *work, const struct replay_range *range, struct error *err)
{
    /* No pipeline has a slash in its name, so these units stay apart from those that the engine has open. */
    g_autofree char *name = g_strconcat(work->owner->pipeline, "/replay", NULL);
    g_autoptr(assembler) units =
        assembler_new((struct assembler_hooks){work, deliver_change, fetch_chunk, store_chunk});
    struct state_owner aside = {.pipeline = name, .partition = work->owner->partition};
    work->unit_owner = &aside;
    bool replayed = replay_units(range, replay_message, &(struct replaying){work, units}, err);
    assembler_drop_saved(units);
    work->unit_owner = work->owner;
    return replayed;
}

static bool take_record(session *work, const struct queue_record *record, bool singly, struct error *err)
{
    struct message message;
    enum stream_verdict verdict = stream_admit(&work->point.cursor, record->offset, record->value, &message, err);
    if (verdict == STREAM_FAILED || (verdict == STREAM_ACCEPT && !take_message(work, &message, record, err)))
        return false;
    if (singly && has_rows(work))
        return session_finish(work, err);
    bool full = session_batch_reaches(work, 4) || assembler_size(work->units) >= share_of(work, OPEN_UNIT_BYTES);
    return !full || submit(work, true, err);
}

bool session_take(session *work, const struct queue_record *record, struct error *err)
{
    /* All that came before the unit at fault is committed first. */
    if (work->search->single.changes > 0 && record->offset == work->search->single.first.commit_offset &&
        !session_finish(work, err))
        return false;
    work->place = (struct place){record->offset, 0};
    work->message = record->value;
    bool singly = search_covers_offset(work->search, record->offset);
    if (take_record(work, record, singly, err))
        return true;
    return singly && err->kind != ERROR_OUTAGE &&
           error_add_context(err, "at offset %" PRId64 " of topic \"%s\" partition %d; every unit before it is applied",
                             record->offset, work->settings->topic, work->owner->partition);
}

struct stretch session_suspects(const session *work)
{
    return work->suspects.changes > 0
               ? work->suspects
               : (struct stretch){.first = work->place, .last_offset = work->place.commit_offset, .changes = 1};
}

bool session_open_table(session *work, size_t mapping, struct error *err)
{
    enum table_state state;
    if (!work->target->ops->open_table(work->target, &work->lanes[mapping].table, true, &state, err))
        return false;
    work->table_open[mapping] = true;
    const struct tally *tally = &work->point.tallies[mapping];
    return state != TABLE_CREATED || tally_applied(tally) + tally->counts[COUNT_LOADED] == 0 ||
           session_needs_load(work, mapping, "its table was missing, and was created empty", err);
}

static bool open_lanes(session *work, struct error *err)
{
    size_t count = work->settings->mapping_count;
    g_autofree const struct table **tables = g_new(const struct table *, count + OWN_TABLES);
    for (size_t i = 0; i < count; i++) {
        const struct mapping *mapping = work->settings->mappings[i];
        if (!lane_init(&work->lanes[i], mapping, work->settings->target, err) ||
            (!mapping->address_unknown && !session_open_table(work, i, err)))
            return false;
        tables[i] = &work->lanes[i].table;
    }
    tables[count + OWN_UNITS] = &state_units_table;
    tables[count + OWN_LEDGER_INSERTS] = ledger_table(LEDGER_WHOLE);
    tables[count + OWN_LEDGER_UPDATES] = ledger_table(LEDGER_CLOSING);
    work->filling = batch_new(tables, count + OWN_TABLES);
    work->writing = batch_new(tables, count + OWN_TABLES);
    return true;
}

static bool resume(session *work, struct bytes saved, struct error *err)
{
    const struct apply_settings *settings = work->settings;
    if (!checkpoint_read(&work->point, saved, work->names, settings->mapping_count, err))
        return false;
    if (work->point.partitions != 0 && work->point.partitions != settings->partitions) {
        error_set(err, ERROR_CONFIG, "the target was written from %d partition(s), but the pipeline now has %d",
                  work->point.partitions, settings->partitions);
        return error_set_hint(
            err, "A key's new changes could overtake its old ones. Give the pipeline a new name and empty tables.");
    }
    work->point.partitions = settings->partitions;
    work->resumed_at = work->submitted_offset = work->point.cursor.next_offset;
    work->submitted_at = g_get_monotonic_time();
    return true;
}

static bool restore_units(session *work, struct error *err)
{
    g_auto(buffer) saved = {0};
    if (!state_read_units(work->target, work->owner, &saved, err))
        return false;
    for (struct avro_cursor in = avro_cursor_over(buffer_bytes(&saved)); in.at < in.end;) {
        struct bytes id = avro_take_bytes(&in);
        /* Chunks with no checkpoint are left over from before the state was reset. */
        if (work->resumed_at == 0)
            store_chunk(work, id, 0, (struct bytes){0});
        struct bytes header = avro_take_bytes(&in);
        if (work->resumed_at > 0 && !assembler_restore(work->units, id, header, err))
            return false;
    }
    return true;
}

session *session_open(const struct apply_settings *settings, struct target *handle, const struct state_owner *owner,
                      struct bytes saved, const struct search *search, struct error *err)
{
    size_t count = settings->mapping_count;
    g_autoptr(session) work = g_new(session, 1);
    *work = (session){.settings = settings,
                      .owner = owner,
                      .search = search,
                      .target = handle,
                      .unit_owner = owner,
                      .restored = g_hash_table_new(NULL, NULL),
                      .names = mapping_names(settings->mappings, count),
                      .lanes = g_new0(struct lane, count),
                      .table_open = g_new0(bool, count),
                      .routes = apply_routes_new(settings->mappings, count)};
    work->units = assembler_new((struct assembler_hooks){work, deliver_change, fetch_chunk, store_chunk});
    work->ledger = ledger_new(owner->pipeline, owner->partition, settings->mappings, count,
                              (struct ledger_hooks){work, store_ledger_row});
    work->writer = writer_start(settings, handle, owner);
    return resume(work, saved, err) && open_lanes(work, err) && restore_units(work, err) && restore_ledger(work, err)
               ? g_steal_pointer(&work)
               : NULL;
}

void session_close(session *work)
{
    if (work == NULL)
        return;
    writer_stop(work->writer);
    g_free(work->wanted);
    g_hash_table_unref(work->restored);
    assembler_free(work->units);
    ledger_free(work->ledger);
    g_clear_pointer(&work->awaited, g_hash_table_unref);
    buffer_free(&work->exceptions);
    batch_free(work->filling);
    batch_free(work->writing);
    for (size_t i = 0; i < work->settings->mapping_count; i++)
        lane_clear(&work->lanes[i]);
    checkpoint_clear(&work->point);
    g_hash_table_unref(work->routes);
    buffer_free(&work->cells);
    g_free(work->table_open);
    g_free(work->lanes);
    g_free(work->names);
    g_free(work);
}

const struct checkpoint *session_checkpoint(const session *work)
{
    return &work->point;
}

int64_t session_committed_offset(session *work)
{
    return MAX(writer_committed_offset(work->writer), work->resumed_at);
}

size_t session_open_units(const session *work)
{
    return assembler_count(work->units);
}
