/* Reads the input as a partition's messages, each an Avro `bytes`, and gives them to all that takes such messages:
 * dump, capture's recovery, and apply with the pipelines of examples/bank over a temporary database. */
#include "apply/session.h"
#include "base/avro_binary.h"
#include "capture/published.h"
#include "capture/pulse.h"
#include "cli/stages.h"
#include "queue/sqlite_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct pipeline *load(const char *path)
{
    struct error err;
    char *overrides[] = {"queue=local:replaced", "on_invalid=exception", NULL};
    struct pipeline *loaded = pipeline_load(path, overrides, &err);
    if (loaded == NULL)
        g_error("%s", err.cause);
    g_free(loaded->queue.address);
    loaded->queue.address = g_strdup(SQLITE_TEMPORARY);
    return loaded;
}

/* Encoding is canonical, so what was encoded once comes back byte for byte. */
static void check_round_trip(const struct message *message)
{
    g_auto(buffer) once = {0};
    g_auto(buffer) twice = {0};
    struct message again;
    struct error err;
    message_encode(message, &once);
    if (!message_decode(buffer_bytes(&once), &again, &err))
        g_error("%s", err.cause);
    message_encode(&again, &twice);
    g_assert(bytes_equal(buffer_bytes(&once), buffer_bytes(&twice)));
}

static void read_note(const struct message *message)
{
    struct error err;
    struct pulse beat = {0};
    g_autoptr(json_t) text = json_from_bytes(message->note.text);
    g_autoptr(published) point = message->kind == MESSAGE_RESTART ? published_from_json(text, &err) : NULL;
    if (point != NULL) {
        json_decref(published_to_json(point));
        g_ptr_array_unref(published_unsettled(point));
    }
    pulse_from_json(&beat, text, &err);
}

/* Returns whether any change is IMS's. */
static bool describe_and_recover(struct avro_cursor in)
{
    g_autoptr(published) state = published_new(1);
    bool is_ims = false;
    for (int64_t offset = 0; in.at < in.end && !in.failed; offset++) {
        struct bytes encoded = avro_take_bytes(&in);
        struct message message;
        struct error err;
        if (!message_decode(encoded, &message, &err)) {
            g_assert(err.kind == ERROR_DAMAGED);
            continue;
        }
        check_round_trip(&message);
        json_decref(message_to_json(&message, true));
        if (message.kind == MESSAGE_RESTART || message.kind == MESSAGE_HEARTBEAT)
            read_note(&message);
        is_ims |= message.kind == MESSAGE_CHANGE && message.change.organization == ORGANIZATION_IMS;
        published_admit(state, 0, offset, encoded, &message, &err);
    }
    json_decref(published_to_json(state));
    return is_ims;
}

static void apply(const struct pipeline *loaded, struct avro_cursor in)
{
    struct error err;
    struct apply_settings settings = stage_command(loaded);
    struct state_owner owner = {.pipeline = settings.pipeline, .writer = "fuzz"};
    struct search search = {0};
    g_autoptr(target) database = sqlite_target_open(SQLITE_TEMPORARY, true, &err);
    g_auto(buffer) saved = {0};
    bool exists;
    if (database == NULL || !state_open(database, true, &exists, &err) ||
        !state_take_over(database, &owner, &saved, &err))
        g_error("%s", err.cause);
    g_autoptr(session) work = session_open(&settings, database, &owner, buffer_bytes(&saved), &search, &err);
    if (work == NULL)
        g_error("%s", err.cause);
    for (int64_t offset = 0; in.at < in.end && !in.failed; offset++) {
        if (!session_take(work, &(struct queue_record){.value = avro_take_bytes(&in), .offset = offset}, &err))
            return;
    }
    session_finish(work, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct pipeline *cics, *ims;
    if (cics == NULL) {
        g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
        cics = load(SOURCE_DIR "/examples/bank/accounts.yaml");
        ims = load(SOURCE_DIR "/examples/bank/cards.yaml");
    }
    struct avro_cursor in = avro_cursor_over((struct bytes){data, size});
    apply(describe_and_recover(in) ? ims : cics, in);
    return 0;
}
