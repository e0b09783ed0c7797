/* Runs the real capture and apply under faults, a schedule for each seed. See docs/guarantees.md. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "schedule.h"
#include "site.h"
#include "world/faults.h"
#include "world/scheduler.h"

static char farewell[512];

/* A failed check ends in abort, and so does a sanitizer's report under abort_on_error. */
static void name_the_seed(int number)
{
    (void)number;
    _exit(write(STDOUT_FILENO, farewell, strlen(farewell)) > 0 ? 1 : 2);
}

static void catch_failures(void)
{
    static char stack[1 << 16];
    static const int numbers[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = name_the_seed, .sa_flags = SA_ONSTACK}, NULL);
}

int main(int argc, char **argv)
{
    gint64 first = 1, count = 1;
    gboolean traces = FALSE;
    const GOptionEntry entries[] = {
        {"seed", 0, 0, G_OPTION_ARG_INT64, &first, "The first seed (1)", "N"},
        {"count", 0, 0, G_OPTION_ARG_INT64, &count, "How many seeds to run (1)", "N"},
        {"trace", 0, 0, G_OPTION_ARG_NONE, &traces, "Print the workload and all that happens", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GOptionContext) options = g_option_context_new(NULL);
    g_autoptr(GError) wrong = NULL;
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, &wrong) || argc > 1 || count < 1) {
        fprintf(stderr, "%s; see --help\n", wrong != NULL ? wrong->message : "give --seed N and --count N");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    catch_failures();
    uint64_t sum = 0;
    for (int64_t seed = first; seed < first + count; seed++) {
        g_snprintf(farewell, sizeof farewell, "seed %" PRId64 " fails; to replay it: %s --seed %" PRId64 " --trace\n",
                   seed, argv[0], seed);
        scheduler_run((uint64_t)seed, traces, schedule_run);
        sum += fingerprint();
    }
    site_forget_pipelines();
    happenings_print();
    printf("%" PRId64 " schedules passed; their fingerprints add up to %016" PRIx64 "\n", (int64_t)count, sum);
    return 0;
}
