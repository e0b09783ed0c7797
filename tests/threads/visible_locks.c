/* Linked into a ThreadSanitizer build, to show it the synchronisation that it cannot see: GLib's locks are bare
 * futexes, and glibc's C11 threads, which librdkafka uses, do not go through the pthread functions that it intercepts.
 */
#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

/* The library's own function of this name. */
#define REAL(name)                                                                                                     \
    ({                                                                                                                 \
        static void *found;                                                                                            \
        if (__atomic_load_n(&found, __ATOMIC_RELAXED) == NULL)                                                         \
            __atomic_store_n(&found, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);                                       \
        (__typeof__(&name))__atomic_load_n(&found, __ATOMIC_RELAXED);                                                  \
    })

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *condition, GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_cond_wait)(condition, mutex);
    __tsan_acquire(mutex);
}

void g_async_queue_push(GAsyncQueue *queue, gpointer item)
{
    __tsan_release(queue);
    REAL(g_async_queue_push)(queue, item);
}

static gpointer received(GAsyncQueue *queue, gpointer item)
{
    if (item != NULL)
        __tsan_acquire(queue);
    return item;
}

gpointer g_async_queue_pop(GAsyncQueue *queue)
{
    return received(queue, REAL(g_async_queue_pop)(queue));
}

gpointer g_async_queue_timeout_pop(GAsyncQueue *queue, guint64 timeout)
{
    return received(queue, REAL(g_async_queue_timeout_pop)(queue, timeout));
}

void(g_once_init_leave)(volatile void *location, gsize result)
{
    __tsan_release((void *)location);
    REAL(g_once_init_leave)(location, result);
}

gboolean(g_once_init_enter)(volatile void *location)
{
    gboolean first = REAL(g_once_init_enter)(location);
    __tsan_acquire((void *)location);
    return first;
}

static int c11_result(int failure)
{
    return failure == 0 ? thrd_success : failure == ETIMEDOUT ? thrd_timedout : thrd_error;
}

struct start {
    thrd_start_t function;
    void *argument;
};

static void *run_thread(void *data)
{
    struct start start = *(struct start *)data;
    free(data);
    return GINT_TO_POINTER(start.function(start.argument));
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    struct start *start = malloc(sizeof *start);
    *start = (struct start){function, argument};
    return c11_result(pthread_create(thread, NULL, run_thread, start));
}

int thrd_join(thrd_t thread, int *result)
{
    void *returned = NULL;
    int failure = pthread_join(thread, &returned);
    if (result != NULL)
        *result = GPOINTER_TO_INT(returned);
    return c11_result(failure);
}

void call_once(once_flag *flag, void (*function)(void))
{
    pthread_once((pthread_once_t *)flag, function);
}

int mtx_lock(mtx_t *mutex)
{
    return c11_result(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex)
{
    return c11_result(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

void mtx_destroy(mtx_t *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return c11_result(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until)
{
    return c11_result(pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, until));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* What these libraries do to memory through libc is seen, but not their atomic reference counts and GLib's
 * internal locks. Our code stays checked, in their callbacks too. */
const char *__tsan_default_suppressions(void) // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
{
    return "called_from_lib:libglib-2.0.so\ncalled_from_lib:librdkafka.so\n";
}
