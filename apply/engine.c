#include "apply/engine.h"

#include <unistd.h>

#include "apply/session.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/outage.h"
#include "base/shutdown.h"

#define MESSAGES_BETWEEN_LOOKS 256
#define SHOW_INTERVAL (250 * MILLISECOND)
#define COMMITS_INTERVAL SECOND
#define NO_END INT64_MAX

struct engine {
    const struct apply_settings *settings;
    struct engine_progress *progress;
    queue *queue;
    const bool *missing; /* until a checkpoint has taken note */
    struct state_owner owner;
    char *writer; /* the text of `owner.writer` */
    struct search search;
    struct outage outage;
    int64_t end;            /* the offset to stop at */
    int64_t applied_before; /* by earlier runs; -1 until known */
    int64_t shown_offset, shown_at, commits_read_at;
};

static void show_progress(struct engine *engine, session *work, queue_reader *reader)
{
    const struct checkpoint *point = session_checkpoint(work);
    int64_t applied = 0;
    for (size_t i = 0; i < point->mapping_count; i++)
        applied += tally_applied(&point->tallies[i]);
    if (engine->applied_before < 0)
        engine->applied_before = applied;
    int64_t committed = session_committed_offset(work);
    engine->progress->applied = applied - engine->applied_before;
    engine->progress->backlog = queue_reader_backlog(reader).end - committed;
    engine->progress->open_units = (int64_t)session_open_units(work);
    engine->shown_at = g_get_monotonic_time();
    if (session_has_proved_well(work))
        outage_end(&engine->outage);
    if (committed != engine->shown_offset)
        queue_show_progress(engine->queue, engine->settings->topic, engine->owner.partition, committed);
    engine->shown_offset = committed;
}

static bool learn_end(struct engine *engine, struct error *err)
{
    struct offsets held;
    if (engine->end != NO_END || engine->settings->finish == NULL || !*engine->settings->finish)
        return true;
    if (!queue_offsets(engine->queue, engine->settings->topic, engine->owner.partition, &held, err))
        return false;
    engine->end = held.end;
    return true;
}

static enum queue_step next_record(struct engine *engine, session *work, queue_reader *reader, bool starved,
                                   struct queue_record *record, struct error *err)
{
    if (!starved)
        return queue_read(reader, 0, record, err);
    if (session_is_busy(work) || session_is_catching_up(work))
        return queue_read(reader, MILLISECOND, record, err);
    if (engine->end != NO_END)
        return queue_read_until(reader, engine->end, record, err);
    return queue_read(reader, (engine->settings->finish != NULL ? 10 : 100) * MILLISECOND, record, err);
}

/* What was read before the queue failed is sound, and is committed. */
static bool keep_what_was_read(session *work, struct error *err)
{
    struct error earlier;
    if (!session_finish(work, &earlier))
        *err = earlier;
    return false;
}

/* What is done between messages. */
static bool tend(struct engine *engine, session *work, queue_reader *reader, bool starved, struct error *err)
{
    int64_t now = g_get_monotonic_time();
    bool caught_up = starved && queue_reader_backlog(reader).first == queue_reader_backlog(reader).end;
    if (now - engine->shown_at >= SHOW_INTERVAL)
        show_progress(engine, work, reader);
    if (caught_up && now - engine->commits_read_at >= COMMITS_INTERVAL) {
        engine->commits_read_at = now;
        if (!session_read_commits(work, engine->queue, err))
            return false;
    }
    return session_tend(work, caught_up, err) &&
           (engine->settings->stands_in || session_catch_up(work, engine->queue, caught_up, err)) &&
           learn_end(engine, err);
}

static bool finish(const struct engine *engine, session *work, struct error *err)
{
    while (!shutdown_requested() && !engine->settings->stands_in && session_is_catching_up(work)) {
        if (!session_catch_up(work, engine->queue, true, err))
            return false;
    }
    if (!shutdown_requested() && !session_read_commits(work, engine->queue, err))
        return false;
    if (session_awaited_commits(work) > 0)
        log_info("waiting for %zu commit(s) of another stream; copy them to %s with \"ironwake copyq -U\"",
                 session_awaited_commits(work), engine->settings->uow_topic);
    return session_finish(work, err);
}

static bool drain(struct engine *engine, session *work, queue_reader *reader, struct error *err)
{
    bool starved = false;
    for (uint64_t count = 0; queue_reader_backlog(reader).first < engine->end; count++) {
        if (starved || count % MESSAGES_BETWEEN_LOOKS == 0) {
            if (shutdown_requested())
                break;
            if (!tend(engine, work, reader, starved, err))
                return false;
        }
        struct queue_record record;
        enum queue_step step = next_record(engine, work, reader, starved, &record, err);
        if (step == QUEUE_FAILED)
            return keep_what_was_read(work, err);
        starved = step == QUEUE_NOTHING;
        if (!starved && !session_take(work, &record, err))
            return false;
    }
    return finish(engine, work, err);
}

enum attempt { ATTEMPT_DONE, ATTEMPT_AGAIN, ATTEMPT_OUTAGE, ATTEMPT_FAILED };

static void report_states(const struct checkpoint *point)
{
    for (size_t i = 0; i < point->mapping_count; i++) {
        const struct tally *tally = &point->tallies[i];
        if (tally->spill.state != STATE_ACTIVE)
            log_info("mapping \"%s\" is %s%s", point->names[i], mapping_state_name(tally->spill.state),
                     tally->spill.needs_basis ? "; it lacks earlier changes, so load it and then activate it" : "");
        else if (tally->needs_load != NULL)
            log_info("mapping \"%s\" takes each change as an upsert until it is loaded: %s", point->names[i],
                     tally->needs_load);
    }
}

static bool become_writer(struct engine *engine, struct target *handle, struct buffer *saved, struct error *err)
{
    if (handle->ops->enlist != NULL && !handle->ops->enlist(handle, engine->owner.pipeline, err))
        return false;
    if (!engine->settings->stands_in)
        return state_take_over(handle, &engine->owner, saved, err);
    g_free(engine->writer);
    engine->writer = state_interrupt(handle, &engine->owner, saved, err);
    return engine->writer != NULL && handle->ops->commit(handle, err);
}

static session *take_over(struct engine *engine, struct target *handle, struct error *err)
{
    g_auto(buffer) saved = {0};
    bool exists;
    if (!state_open(handle, true, &exists, err) || !become_writer(engine, handle, &saved, err))
        return NULL;
    g_autoptr(session) work =
        session_open(engine->settings, handle, &engine->owner, buffer_bytes(&saved), &engine->search, err);
    for (size_t i = 0; work != NULL && engine->missing != NULL && i < engine->settings->mapping_count; i++) {
        if (engine->missing[i] && !session_note_missing_table(work, i, err))
            return NULL;
    }
    /* The next session could no longer tell that a table had gone. */
    if (work == NULL || !session_finish(work, err))
        return NULL;
    engine->missing = NULL;
    if (engine->applied_before < 0 && engine->owner.partition == 0 && !engine->settings->stands_in)
        report_states(session_checkpoint(work));
    return g_steal_pointer(&work);
}

static enum attempt attempt(struct engine *engine, bool first, struct error *err)
{
    g_autoptr(target) handle = target_open(engine->settings->target, true, err);
    /* A target that was never reached is more likely misnamed than down. */
    if (handle == NULL)
        return first || err->kind != ERROR_OUTAGE ? ATTEMPT_FAILED : ATTEMPT_OUTAGE;
    g_autoptr(session) work = take_over(engine, handle, err);
    if (work == NULL)
        return err->kind == ERROR_OUTAGE ? ATTEMPT_OUTAGE : ATTEMPT_FAILED;
    g_autoptr(queue_reader) reader = queue_reader_open(engine->queue, engine->settings->topic, engine->owner.partition,
                                                       session_checkpoint(work)->cursor.next_offset, err);
    if (reader == NULL)
        return ATTEMPT_FAILED;
    show_progress(engine, work, reader);
    bool drained = drain(engine, work, reader, err);
    show_progress(engine, work, reader);
    if (drained)
        return ATTEMPT_DONE;
    if (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED)
        return err->kind == ERROR_OUTAGE ? ATTEMPT_OUTAGE : ATTEMPT_FAILED;
    return search_narrow(&engine->search, session_suspects(work)) ? ATTEMPT_AGAIN : ATTEMPT_FAILED;
}

static bool attempt_until_done(struct engine *engine, struct error *err)
{
    for (bool first = true;; first = false) {
        enum attempt outcome = attempt(engine, first, err);
        if (outcome == ATTEMPT_DONE || outcome == ATTEMPT_FAILED)
            return outcome == ATTEMPT_DONE;
        if (outcome == ATTEMPT_OUTAGE && !outage_wait(&engine->outage, err))
            return shutdown_requested();
    }
}

/* The exception topic is made at the start, so that it can be watched and copied before it has anything. */
static bool ensure_topics(queue *handle, const struct apply_settings *settings, struct error *err)
{
    bool diverts = false;
    for (size_t i = 0; i < settings->mapping_count; i++)
        diverts |= settings->mappings[i]->on_invalid == ON_INVALID_EXCEPTION ||
                   settings->mappings[i]->on_conflict == ON_CONFLICT_EXCEPTION;
    return queue_ensure_topic(handle, settings->topic, settings->partitions, settings->retention, err) &&
           (!diverts ||
            queue_ensure_topic(handle, settings->exception_topic, settings->partitions, RETAIN_FOREVER, err));
}

bool engine_run(const struct apply_settings *settings, int partition, const bool *missing,
                struct engine_progress *progress, struct error *err)
{
    struct queue_use use = {.writes = true, .patience = settings->patience, .group = settings->pipeline};
    g_autoptr(queue) handle = queue_open(settings->queue, use, err);
    if (handle == NULL || !ensure_topics(handle, settings, err))
        return false;
    char *writer =
        g_strdup_printf("process %d on %s (%08x%08x)", getpid(), g_get_host_name(), g_random_int(), g_random_int());
    struct engine engine = {.settings = settings,
                            .progress = progress,
                            .queue = handle,
                            .missing = missing,
                            .owner = {settings->pipeline, partition, writer, 0},
                            .writer = writer,
                            .outage.patience = settings->stands_in ? 0 : settings->patience,
                            .end = NO_END,
                            .applied_before = -1,
                            .shown_offset = -1};
    bool done = attempt_until_done(&engine, err);
    g_free(engine.writer);
    return done;
}
