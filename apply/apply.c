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
    const bool *missing;
    GAsyncQueue *finished;
    GThread *thread;
    struct engine_progress progress;
    bool done;
    struct error err;
};

static gpointer work(gpointer data)
{
    struct worker *worker = data;
    worker->done = engine_run(worker->settings, worker->partition, worker->missing, &worker->progress, &worker->err);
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
        totals.applied += workers[i].progress.applied;
        totals.backlog += workers[i].progress.backlog;
        totals.open_units += workers[i].progress.open_units;
    }
    return totals;
}

/* Returns the first worker that failed, if any, once all have finished. */
static const struct worker *watch(const struct worker *workers, int count, GAsyncQueue *finished)
{
    const struct worker *failed = NULL;
    for (int running = count; running > 0;) {
        const struct worker *worker = g_async_queue_timeout_pop(finished, 200 * MILLISECOND);
        running -= worker != NULL;
        if (worker != NULL && !worker->done && failed == NULL) {
            failed = worker;
            shutdown_request();
        }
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
    g_autofree bool *missing = g_new0(bool, settings->mapping_count);
    /* Only the first engine to come would see that a table had gone. Whatever fails here, the engines report. */
    if (settings->partitions > 1)
        apply_check(settings->target, settings->mappings, settings->mapping_count, missing, &(struct error){0});
    for (int i = 0; i < settings->partitions; i++) {
        workers[i].settings = settings;
        workers[i].partition = i;
        workers[i].missing = missing;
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
