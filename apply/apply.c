/* Runs an engine for each partition, and shows how they are doing. */
#include "apply/apply.h"

#include <inttypes.h>

#include "apply/engine.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/shutdown.h"

struct worker {
    const struct apply_settings *settings;
    int partition;
    struct engine_progress *progress;
    GAsyncQueue *finished;
    GThread *thread;
    atomic_bool stop;
    enum engine_step outcome;
    struct error err;
};

static gpointer work(gpointer data)
{
    struct worker *worker = data;
    shutdown_set_own_flag(&worker->stop);
    worker->outcome = engine_run(worker->settings, worker->partition, worker->progress, &worker->err);
    g_async_queue_push(worker->finished, worker);
    return NULL;
}

struct totals {
    int64_t applied, backlog, open_units;
};

static struct totals add_up(const struct worker *workers, int count)
{
    struct totals totals = {0};
    for (int i = 0; i < count; i++) {
        totals.applied += workers[i].progress->applied;
        totals.backlog += workers[i].progress->backlog;
        totals.open_units += workers[i].progress->open_units;
    }
    return totals;
}

/* Returns the first worker that failed, if any, once all have finished. */
static const struct worker *watch(struct worker *workers, int count, GAsyncQueue *finished)
{
    const struct worker *failed = NULL;
    for (int running = count; running > 0;) {
        const struct worker *worker = g_async_queue_timeout_pop(finished, 200 * MILLISECOND);
        running -= worker != NULL;
        if (worker != NULL && worker->outcome != STEP_DONE && failed == NULL)
            failed = worker;
        const atomic_bool *stop = workers->settings->stop;
        for (int i = 0; i < count && (failed != NULL || (stop != NULL && *stop)); i++)
            workers[i].stop = true;
        struct totals totals = add_up(workers, count);
        log_progress("apply", "%" PRId64 " changes, %" PRId64 " messages behind", totals.applied, totals.backlog);
    }
    log_progress_end("apply");
    return failed;
}

bool apply_run(const struct apply_settings *settings, struct error *err)
{
    g_autofree struct worker *workers = g_new0(struct worker, settings->partitions);
    g_autoptr(GAsyncQueue) finished = g_async_queue_new();
    g_autofree struct engine_progress *own = g_new0(struct engine_progress, settings->partitions);
    for (int i = 0; i < settings->partitions; i++) {
        workers[i].settings = settings;
        workers[i].partition = i;
        workers[i].progress = &(settings->progress != NULL ? settings->progress : own)[i];
        workers[i].finished = finished;
        workers[i].thread = g_thread_new("engine", work, &workers[i]);
    }
    const struct worker *failed = watch(workers, settings->partitions, finished);
    for (int i = 0; i < settings->partitions; i++)
        g_thread_join(workers[i].thread);
    if (failed != NULL) {
        *err = failed->err;
        return false;
    }
    struct totals totals = add_up(workers, settings->partitions);
    log_info("apply wrote %" PRId64 " changes%s", totals.applied,
             totals.open_units > 0 ? ", and holds those of units that are still open" : "");
    return true;
}
