#include "base/shutdown.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"

static atomic_bool requested;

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
    return requested;
}

bool shutdown_sleep(int64_t duration)
{
    for (; duration > 0 && !requested; duration -= 50 * MILLISECOND)
        g_usleep(MIN(duration, 50 * MILLISECOND));
    return !requested;
}
