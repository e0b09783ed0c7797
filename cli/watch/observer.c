/* The checkpoints are read before the topic's ends, so a checkpoint is never ahead of a sound topic. */
#include "cli/watch/observer.h"

#include <stdio.h>
#include <unistd.h>

#include "apply/inspect.h"
#include "base/log.h"
#include "capture/sounding.h"
#include "cli/stages.h"
#include "cli/watch/errand.h"

#define SAMPLED_MESSAGES 256
#define TARGET_REST (60 * SECOND)
#define PATIENCE_AT_END (2 * SECOND)

/* Each side holds its pipeline, since its errand may hang for longer than that is in force. */
struct edition {
    struct pipeline *loaded;
    struct pipeline *next; /* for the next errand to change to; may be NULL */
};

struct target_side {
    struct edition file;
    struct apply_settings settings;
    inspector *looker;
    json_t *books;
};

struct queue_side {
    struct edition file;
    bool reads_logs, asks_group;
    queue *handle;
    struct facts seen; /* all but `books` */
};

struct observer {
    struct observer_settings settings;
    struct pipeline *latest;
    struct facts seen;
    struct target_side target;
    struct queue_side queue;
    struct errand ask_target, ask_queue;
    int64_t target_rests_until; /* on the monotonic clock */
    struct error target_failure;
};

/* Not while its errand runs. */
static void edition_offer(struct edition *file, const struct pipeline *latest)
{
    if (file->loaded != latest)
        file->next = pipeline_hold(latest);
}

static void edition_advance(struct edition *file)
{
    pipeline_free(file->loaded);
    file->loaded = g_steal_pointer(&file->next);
}

static bool leave_target(void *context, struct error *err)
{
    (void)err;
    struct target_side *side = context;
    inspector_close(g_steal_pointer(&side->looker));
    return true;
}

static bool read_target(void *context, struct error *err)
{
    struct target_side *side = context;
    if (side->file.next != NULL) {
        leave_target(side, err);
        edition_advance(&side->file);
        side->settings = stage_command(side->file.loaded);
    }
    if (side->looker == NULL)
        side->looker = inspector_new(&side->settings);
    json_decref(side->books);
    side->books = inspector_read(side->looker, err);
    if (side->books == NULL)
        leave_target(side, err);
    return side->books != NULL;
}

struct sample {
    int64_t count, bytes, first_at;
    bool only_notes;
};

static bool take_sample(void *context, const struct queue_record *record, struct error *err)
{
    struct sample *taken = context;
    struct message message;
    if (taken->count++ == 0)
        taken->first_at = record->time;
    taken->bytes += (int64_t)(record->key.length + record->value.length + record->headers.length);
    /* One that cannot be read is for apply to report. */
    taken->only_notes &= message_decode(record->value, &message, err) &&
                         (message.kind == MESSAGE_HEARTBEAT || message.kind == MESSAGE_RESTART ||
                          message.kind == MESSAGE_CLAIM || message.kind == MESSAGE_EPOCH);
    return true;
}

static bool sample_partition(struct queue_side *side, int partition, struct error *err)
{
    struct partition_facts *part = &side->seen.partitions[partition];
    const char *topic = side->file.loaded->cdc_topic;
    struct offsets range = {CLAMP(part->next_offset, part->held.first, part->held.end), 0};
    range.end = part->next_offset < 0 ? range.first : MIN(range.first + SAMPLED_MESSAGES, part->held.end);
    struct sample taken = {.only_notes = range.end == part->held.end};
    if (!queue_scan(side->handle, topic, partition, range, take_sample, &taken, err))
        return false;
    part->oldest_at = taken.first_at;
    part->mean_bytes = taken.bytes / MAX(taken.count, 1);
    part->only_notes = taken.only_notes;
    return true;
}

/* The consumer group mirrors the checkpoints, for a process that cannot reach the target. */
static void ask_group(struct queue_side *side, int partitions)
{
    g_autofree int64_t *shown = g_new(int64_t, partitions);
    queue_shown_progress(side->handle, side->file.loaded->cdc_topic, partitions, shown);
    for (int i = 0; i < partitions; i++)
        side->seen.partitions[i].next_offset = MAX(side->seen.partitions[i].next_offset, shown[i]);
}

static bool read_topic(struct queue_side *side, struct error *err)
{
    const struct pipeline *loaded = side->file.loaded;
    int partitions = 0;
    if (!queue_count_partitions(side->handle, loaded->cdc_topic, &partitions, err))
        return false;
    if (partitions > loaded->partitions) {
        error_set(err, ERROR_CONFIG, "topic \"%s\" has %d partitions, but the pipeline has %d", loaded->cdc_topic,
                  partitions, loaded->partitions);
        return error_set_hint(err, "Use the pipeline file that capture and apply run with.");
    }
    if (partitions > 0 && side->asks_group)
        ask_group(side, partitions);
    for (int i = 0; i < loaded->partitions; i++) {
        struct offsets *held = &side->seen.partitions[i].held;
        *held = (struct offsets){0};
        if (i < partitions && !queue_offsets(side->handle, loaded->cdc_topic, i, held, err))
            return false;
    }
    side->seen.at = g_get_real_time();
    for (int i = 0; i < partitions; i++) {
        if (!sample_partition(side, i, err))
            return false;
    }
    side->seen.retention =
        partitions > 0 ? queue_retention(side->handle, loaded->cdc_topic) : (struct retention_limits){true, -1, -1};
    struct capture_settings capture = stage_capture(loaded, true);
    return capture_sound(side->handle, &capture, side->reads_logs, &side->seen.pulse, err);
}

static bool leave_queue(void *context, struct error *err)
{
    (void)err;
    struct queue_side *side = context;
    queue_close(g_steal_pointer(&side->handle));
    return true;
}

/* Each short read leaves a fetch waiting at the broker, which the next request would have to wait for. */
static queue *open_queue(const struct pipeline *loaded, struct error *err)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (loaded->queue.kafka != NULL)
        g_strv_builder_addv(builder, (const char **)loaded->queue.kafka);
    g_strv_builder_add_many(builder, "fetch.wait.max.ms", "2", NULL);
    g_auto(GStrv) kafka = g_strv_builder_end(builder);
    struct queue_settings settings = loaded->queue;
    settings.kafka = kafka;
    return queue_open(&settings, (struct queue_use){.group = loaded->name}, err);
}

static bool read_queue(void *context, struct error *err)
{
    struct queue_side *side = context;
    if (side->file.next != NULL) {
        leave_queue(side, err);
        edition_advance(&side->file);
    }
    if (side->handle == NULL)
        side->handle = open_queue(side->file.loaded, err);
    bool read = side->handle != NULL && read_topic(side, err);
    /* A local file that was missing may be there next time. */
    if (!read || side->file.loaded->queue.kind == QUEUE_LOCAL)
        leave_queue(side, err);
    return read;
}

int64_t observer_patience(const struct pipeline *loaded)
{
    return 10 * SECOND + (loaded->partitions - 1) * (100 * MILLISECOND);
}

observer *observer_new(const struct pipeline *loaded, struct observer_settings settings)
{
    observer *view = g_new0(observer, 1);
    view->settings = settings;
    view->seen = (struct facts){.pipeline = loaded->name,
                                .partitions = g_new0(struct partition_facts, loaded->partitions),
                                .partition_count = loaded->partitions};
    for (int i = 0; i < loaded->partitions; i++)
        view->seen.partitions[i].next_offset = -1;
    view->latest = pipeline_hold(loaded);
    view->queue = (struct queue_side){.reads_logs = settings.reads_logs,
                                      .seen.partitions = g_new0(struct partition_facts, loaded->partitions)};
    view->ask_target = (struct errand){
        .party = "the target", .work = read_target, .context = &view->target, .give_up = settings.give_up};
    view->ask_queue =
        (struct errand){.party = "the queue", .work = read_queue, .context = &view->queue, .give_up = settings.give_up};
    return view;
}

void observer_follow(observer *view, const struct pipeline *loaded)
{
    struct pipeline *old = view->latest;
    view->latest = pipeline_hold(loaded);
    pipeline_free(old);
}

static void take_from_target(observer *view)
{
    if (g_get_monotonic_time() < view->target_rests_until)
        return;
    int64_t patience = view->settings.patience / (view->settings.needs_target ? 1 : 4);
    if (errand_is_over(&view->ask_target, 0))
        edition_offer(&view->target.file, view->latest);
    view->seen.target_answers = errand_run(&view->ask_target, patience, &view->target_failure);
    if (view->seen.target_answers) {
        json_decref(view->seen.books);
        view->seen.books = g_steal_pointer(&view->target.books);
    } else if (!view->settings.needs_target) {
        view->target_rests_until = g_get_monotonic_time() + TARGET_REST;
    }
}

static bool take_from_queue(observer *view, int64_t patience, struct error *err)
{
    struct facts *seen = &view->seen, *fresh = &view->queue.seen;
    const json_t *checkpoints = seen->target_answers ? json_object_get(seen->books, "partitions") : NULL;
    if (!errand_is_over(&view->ask_queue, 0))
        return error_set(err, ERROR_OUTAGE, "the queue has still not answered");
    view->queue.asks_group = !seen->target_answers && (seen->books == NULL || !view->settings.needs_target);
    for (int i = 0; i < seen->partition_count; i++) {
        fresh->partitions[i].next_offset = checkpoints != NULL
                                               ? json_member_integer(json_array_get(checkpoints, i), "next_offset")
                                               : seen->partitions[i].next_offset;
    }
    edition_offer(&view->queue.file, view->latest);
    if (!errand_run(&view->ask_queue, patience, err))
        return false;
    memcpy(seen->partitions, fresh->partitions, seen->partition_count * sizeof *seen->partitions);
    seen->at = fresh->at;
    seen->pulse = fresh->pulse;
    seen->retention = fresh->retention;
    return true;
}

bool observer_take(observer *view, struct error *err)
{
    int64_t began = g_get_monotonic_time();
    take_from_target(view);
    if (view->seen.target_answers || !view->settings.one_deadline) {
        int64_t spent = view->settings.one_deadline ? g_get_monotonic_time() - began : 0;
        view->seen.queue_answers = take_from_queue(view, view->settings.patience - spent, err);
        if (!view->seen.queue_answers) {
            view->seen.at = g_get_real_time();
            return false;
        }
    }
    *err = view->target_failure;
    return view->seen.target_answers;
}

const struct facts *observer_facts(const observer *view)
{
    return &view->seen;
}

/* Closing a connection can hang too. */
static bool recall(struct errand *task, bool (*leave)(void *context, struct error *err), int64_t deadline)
{
    if (!errand_is_over(task, deadline - g_get_monotonic_time()))
        return false;
    task->work = leave;
    errand_start(task);
    return errand_is_over(task, deadline - g_get_monotonic_time());
}

bool observer_end(observer *view, bool done, const struct error *err)
{
    bool timed_out = view->settings.one_deadline && (view->ask_target.thread != NULL || view->ask_queue.thread != NULL);
    int64_t deadline = g_get_monotonic_time() + (timed_out ? 0 : PATIENCE_AT_END);
    if (!recall(&view->ask_target, leave_target, deadline) || !recall(&view->ask_queue, leave_queue, deadline)) {
        bool written = fflush(stdout) == 0;
        if (!done)
            log_error(err);
        _exit(!done ? error_exit_code(err) : !written);
    }
    json_decref(view->target.books);
    json_decref(view->seen.books);
    g_free(view->queue.seen.partitions);
    g_free(view->seen.partitions);
    pipeline_free(view->target.file.loaded);
    pipeline_free(view->queue.file.loaded);
    pipeline_free(view->latest);
    g_free(view);
    return done;
}
