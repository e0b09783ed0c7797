/* A thread looks in on the runner now and then, and signals it once one run has overrun; the handler jumps back to
 * watchdog_run. A run that keeps to its time costs no system call and gets no signal. */
#include "schema/script/watchdog.h"

#include <glib.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

#define OVERRUN_SIGNAL SIGVTALRM
#define LOOK_INTERVAL (100 * MILLISECOND)

struct watchdog {
    int64_t limit;
    GThread *thread;
    GAsyncQueue *stop;

    atomic_uint_fast64_t run; /* odd during a run */
    atomic_uint_fast64_t overrun;
    atomic_int runner, runner_clock;
    volatile sig_atomic_t holds;
    sigjmp_buf escape;
};

static _Thread_local struct {
    watchdog *volatile guard;
    pid_t id;
    clockid_t clock;
} this_thread;

static void on_signal(int number)
{
    (void)number;
    watchdog *guard = this_thread.guard;
    if (guard != NULL && guard->holds == 0 && guard->overrun == guard->run)
        siglongjmp(guard->escape, 1);
}

static int64_t runner_time(const watchdog *guard)
{
    struct timespec used = {0};
    clock_gettime(guard->runner_clock, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static gpointer watch(gpointer data)
{
    watchdog *guard = data;
    uint64_t seen = 0;
    int64_t first_seen = 0;
    bool is_late = false;
    while (g_async_queue_timeout_pop(guard->stop, is_late ? MILLISECOND : LOOK_INTERVAL) == NULL) {
        uint64_t run = guard->run;
        if (run % 2 == 1 && run != seen)
            first_seen = runner_time(guard);
        is_late = run % 2 == 1 && run == seen && runner_time(guard) - first_seen > guard->limit;
        seen = run;
        if (is_late) {
            guard->overrun = run;
            tgkill(getpid(), guard->runner, OVERRUN_SIGNAL);
        }
    }
    return NULL;
}

watchdog *watchdog_new(int seconds)
{
    /* SA_NODEFER, so that the jump need not restore the signal mask. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NODEFER};
    sigaction(OVERRUN_SIGNAL, &action, NULL);
    watchdog *guard = g_new0(watchdog, 1);
    guard->limit = seconds * SECOND;
    guard->stop = g_async_queue_new();

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    guard->thread = g_thread_new("watchdog", watch, guard);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return guard;
}

void watchdog_free(watchdog *guard)
{
    if (guard == NULL)
        return;
    g_async_queue_push(guard->stop, guard);
    g_thread_join(guard->thread);
    g_async_queue_unref(guard->stop);
    g_free(guard);
}

static void prepare_thread(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, OVERRUN_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_getcpuclockid(pthread_self(), &this_thread.clock);
    this_thread.id = gettid();
}

static void count_run(watchdog *guard)
{
    atomic_store_explicit(&guard->run, guard->run + 1, memory_order_release);
}

bool watchdog_run(watchdog *guard, void (*work)(void *context), void *context)
{
    if (this_thread.id == 0)
        prepare_thread();
    atomic_store_explicit(&guard->runner, this_thread.id, memory_order_relaxed);
    atomic_store_explicit(&guard->runner_clock, this_thread.clock, memory_order_relaxed);
    volatile bool finished = false;
    count_run(guard);
    if (sigsetjmp(guard->escape, 0) == 0) {
        this_thread.guard = guard;
        work(context);
        this_thread.guard = NULL;
        finished = true;
    }
    this_thread.guard = NULL;
    count_run(guard);
    return finished;
}

void watchdog_hold(watchdog *guard)
{
    guard->holds++;
    atomic_signal_fence(memory_order_seq_cst);
}

void watchdog_release(watchdog *guard)
{
    atomic_signal_fence(memory_order_seq_cst);
    guard->holds--;
}
