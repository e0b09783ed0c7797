/* What a process asks of its machine: clocks, random numbers, threads, signals and a log. */
#include <unistd.h>

#include "base/log.h"
#include "base/shutdown.h"
#include "world/scheduler.h"
#include "world/seams.h"

REPLACE(gint64, g_get_real_time, void)
{
    return now();
}

REPLACE(gint64, g_get_monotonic_time, void)
{
    return now() - START_OF_TIME + 1000 * SECOND;
}

REPLACE(void, g_usleep, gulong duration)
{
    pause_for((int64_t)duration);
}

REPLACE(guint32, g_random_int, void)
{
    return dice_bits();
}

REPLACE(pid_t, getpid, void)
{
    return this_process()->id;
}

REPLACE(const gchar *, g_get_host_name, void)
{
    return "simulation";
}

REPLACE(GThread *, g_thread_new, const gchar *name, GThreadFunc body, gpointer data)
{
    (void)name;
    return (GThread *)thread_start(this_process(), body, data);
}

REPLACE(gpointer, g_thread_join, GThread *other)
{
    return thread_join((thread *)other);
}

REPLACE(void, g_mutex_lock, GMutex *lock)
{
    while (!g_mutex_trylock(lock))
        pause_for(MILLISECOND);
}

REPLACE(gboolean, g_cond_wait_until, GCond *changed, GMutex *lock, gint64 end)
{
    g_mutex_unlock(lock);
    await(changed, end == NEVER ? NEVER : now() + end - simulated_g_get_monotonic_time());
    simulated_g_mutex_lock(lock);
    return simulated_g_get_monotonic_time() < end;
}

REPLACE(void, g_cond_wait, GCond *changed, GMutex *lock)
{
    simulated_g_cond_wait_until(changed, lock, NEVER);
}

REPLACE(void, g_cond_broadcast, GCond *changed)
{
    wake_all(changed);
}

REPLACE(void, g_cond_signal, GCond *changed)
{
    wake_all(changed);
}

REPLACE(void, g_async_queue_push, GAsyncQueue *items, gpointer item)
{
    real_g_async_queue_push(items, item);
    wake_all(items);
}

REPLACE(gpointer, g_async_queue_timeout_pop, GAsyncQueue *items, guint64 timeout)
{
    if (g_async_queue_length(items) == 0)
        await(items, now() + (int64_t)timeout);
    return g_async_queue_try_pop(items);
}

REPLACE(void, shutdown_request, void)
{
    this_process()->stopping = true;
}

REPLACE(void, shutdown_set_own_flag, const atomic_bool *flag)
{
    *thread_variable() = flag;
}

REPLACE(const atomic_bool *, shutdown_own_flag, void)
{
    return *thread_variable();
}

REPLACE(bool, shutdown_requested, void)
{
    const atomic_bool *own = simulated_shutdown_own_flag();
    return this_process()->stopping || this_process()->dead || (own != NULL && *own);
}

REPLACE(bool, shutdown_sleep, int64_t duration)
{
    if (!simulated_shutdown_requested())
        pause_for(duration);
    return !simulated_shutdown_requested();
}

static void trace_log(const char *format, va_list arguments)
{
    if (!tracing())
        return;
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    trace_line("says: %s", text);
}

REPLACE(void, log_info, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    trace_log(format, arguments);
    va_end(arguments);
}

REPLACE(void, log_warning, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    trace_log(format, arguments);
    va_end(arguments);
}

REPLACE(void, log_error, const struct error *err)
{
    trace("says: %s", err->cause);
}

REPLACE(void, log_progress, const char *stage, const char *format, ...)
{
    (void)stage;
    (void)format;
}
