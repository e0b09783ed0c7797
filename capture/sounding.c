/* A running capture's heartbeat is near the end of partition 0, and says all. For one that has stopped, its state is
 * recovered as a successor would do it, and the logs are read on from there without publishing. */
#include "capture/sounding.h"

#include "base/log.h"
#include "capture/recover.h"

/* What lies further ahead in the logs is estimated. */
#define MOST_BYTES_READ (INT64_C(32) * 1024 * 1024)
#define WIDEST_SEARCH 65536

struct search {
    struct buffer text;
    int64_t epoch, earliest;
};

static bool keep_heartbeat(void *context, const struct queue_record *record, struct error *err)
{
    struct search *search = context;
    struct message message;
    if (!message_decode(record->value, &message, err))
        return false;
    search->earliest = MIN(search->earliest, record->time);
    if (message.kind == MESSAGE_HEARTBEAT && message_is_captured(&message) && message.epoch >= search->epoch) {
        search->epoch = message.epoch;
        search->text.length = 0;
        buffer_append(&search->text, message.note.text.data, message.note.text.length);
    }
    return true;
}

/* Goes back from the end, for as long as the messages are recent. */
static bool find_heartbeat(queue *handle, const char *topic, struct pulse *beat, struct error *err)
{
    int partitions = 0;
    struct offsets held = {0};
    if (!queue_count_partitions(handle, topic, &partitions, err) ||
        (partitions > 0 && !queue_offsets(handle, topic, 0, &held, err)))
        return false;
    struct search search = {.earliest = g_get_real_time()};
    int64_t recent = search.earliest - PULSE_OVERDUE;
    bool read = true;
    for (int64_t window = 128; read && search.text.length == 0 && search.earliest > recent && window <= WIDEST_SEARCH;
         window *= 8) {
        struct offsets range = {MAX(held.first, held.end - window), held.end};
        read = queue_scan(handle, topic, 0, range, keep_heartbeat, &search, err);
        held.end = range.first;
    }
    g_autoptr(json_t) found = json_from_bytes(buffer_bytes(&search.text));
    buffer_free(&search.text);
    return read && pulse_from_json(beat, found, err);
}

/* `begun` holds the units whose changes were found new. */
static bool is_unpublished(const struct published *state, GHashTable *begun, const struct message *message)
{
    if (message->kind == MESSAGE_CHANGE) {
        int partition = change_partition(&message->change, state->partition_count);
        bool is_new = published_compare(state, partition, &message->position) != POSITION_PUBLISHED;
        if (is_new)
            g_hash_table_add(begun, GUINT_TO_POINTER(bytes_table_hash(&message->unit)));
        return is_new;
    }
    const struct open_unit *unit = g_hash_table_lookup(state->units, &message->unit);
    for (int i = 0; unit != NULL && i < state->partition_count; i++) {
        if (unit->shares[i].changes > 0 && published_compare(state, i, &message->position) != POSITION_PUBLISHED)
            return true;
    }
    return g_hash_table_remove(begun, GUINT_TO_POINTER(bytes_table_hash(&message->unit)));
}

struct reading {
    enum source_step step;
    int64_t messages, bytes; /* unpublished; and the log that was read */
    struct backlog first;    /* as it was at the first such message */
};

static struct reading read_on(source *logs, const struct published *state, struct error *err)
{
    g_autoptr(GHashTable) begun = g_hash_table_new(NULL, NULL);
    struct reading seen = {.step = SOURCE_BUSY};
    int64_t ahead;
    for (int64_t steps = 1; seen.step != SOURCE_IDLE && seen.step != SOURCE_FAILED && seen.bytes < MOST_BYTES_READ;
         steps++) {
        struct message message;
        seen.step = source_next(logs, &message, err);
        if (seen.step == SOURCE_MESSAGE && is_unpublished(state, begun, &message) && seen.messages++ == 0)
            seen.first = source_backlog(logs);
        if (seen.step != SOURCE_MESSAGE || steps % 4096 == 0)
            source_progress(logs, &seen.bytes, &ahead);
    }
    return seen;
}

/* Whatever keeps the logs from being read here, capture's own last word stands. */
static void look_at_logs(const struct capture_settings *settings, const struct published *state, struct pulse *beat)
{
    struct error err;
    g_autoptr(source) logs = source_open(settings->source, settings->mappings, settings->mapping_count,
                                         json_object_get(state->reader, "source"), &err);
    if (logs == NULL)
        return;
    struct reading seen = read_on(logs, state, &err);
    struct backlog rest = source_backlog(logs);
    if (!rest.has_files || (seen.step == SOURCE_FAILED && err.kind != ERROR_DAMAGED))
        return;
    int64_t now = g_get_real_time();
    double yield = (double)seen.messages / (double)MAX(seen.bytes, 1);
    struct backlog whole = seen.messages > 0 ? seen.first : rest;
    whole.hold = seen.step == SOURCE_FAILED ? HOLD_FAULT : rest.hold;
    if (whole.since == 0 && (seen.messages > 0 || seen.step == SOURCE_FAILED))
        whole.since = beat->at != 0 ? beat->at : now;
    pulse_note_backlog(beat, whole, 0, now);
    beat->messages = seen.messages + (int64_t)((double)rest.bytes * yield);
    beat->saw_logs = true;
}

bool capture_sound(queue *handle, const struct capture_settings *settings, bool reads_logs, struct pulse *beat,
                   struct error *err)
{
    if (!find_heartbeat(handle, settings->topic, beat, err))
        return false;
    if (!beat->finished && !(beat->ended && reads_logs) && g_get_real_time() - beat->at <= PULSE_OVERDUE)
        return true;
    int64_t heard = 0;
    struct pulse saved;
    g_autoptr(published) state = recover_published(handle, settings->topic, &heard, err);
    beat->stranded = state == NULL && err->kind == ERROR_DAMAGED;
    if (state == NULL)
        return beat->stranded;
    if (!pulse_from_json(&saved, json_object_get(state->reader, "pulse"), err))
        return false;
    if (saved.at > beat->at)
        *beat = saved;
    beat->at = MAX(beat->at, heard);
    pulse_note_units(beat, state);
    log_mute(true);
    if (reads_logs)
        look_at_logs(settings, state, beat);
    log_mute(false);
    return true;
}
