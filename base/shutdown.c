#include "base/shutdown.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"

static atomic_bool requested;
static _Thread_local const atomic_bool *own_flag;

static void on_signal(int number)
{
    (void)number;
    requested = true;
}

void shutdown_on_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

void shutdown_request(void)
{
    requested = true;
}

bool shutdown_requested(void)
{
    return requested || (own_flag != NULL && *own_flag);
}

void shutdown_set_own_flag(const atomic_bool *flag)
{
    own_flag = flag;
}

const atomic_bool *shutdown_own_flag(void)
{
    return own_flag;
}

bool shutdown_sleep(int64_t duration)
{
    for (; duration > 0 && !shutdown_requested(); duration -= 50 * MILLISECOND)
        g_usleep(MIN(duration, 50 * MILLISECOND));
    return !shutdown_requested();
}
