#include "cli/watch/errand.h"

#include "base/clock.h"
#include "base/shutdown.h"

#define SPELL (100 * MILLISECOND)

static gpointer work(gpointer data)
{
    struct errand *task = data;
    task->done = task->work(task->context, &task->err);
    g_async_queue_push(task->ended, task);
    return NULL;
}

void errand_start(struct errand *task)
{
    task->ended = g_async_queue_new();
    task->thread = g_thread_new("errand", work, task);
}

bool errand_is_over(struct errand *task, int64_t patience)
{
    if (task->thread == NULL)
        return true;
    if (g_async_queue_timeout_pop(task->ended, MAX(patience, 0)) == NULL)
        return false;
    g_thread_join(g_steal_pointer(&task->thread));
    g_async_queue_unref(task->ended);
    return true;
}

bool errand_run(struct errand *task, int64_t patience, struct error *err)
{
    if (!errand_is_over(task, 0))
        return error_set(err, ERROR_OUTAGE, "%s has still not answered", task->party);
    int64_t deadline = g_get_monotonic_time() + patience;
    errand_start(task);
    while (!errand_is_over(task, MIN(deadline - g_get_monotonic_time(), SPELL))) {
        if (g_get_monotonic_time() >= deadline || shutdown_requested() || (task->give_up != NULL && *task->give_up))
            return error_set(err, ERROR_OUTAGE, "%s did not answer in time", task->party);
    }
    *err = task->err;
    return task->done;
}
