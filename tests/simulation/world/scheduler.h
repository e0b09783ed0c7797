/* Time, chance and threads, all decided by one seed. Threads take turns on one real thread: each runs until it waits,
 * and the clock then jumps to whichever is due next. */
#pragma once
#include "base/clock.h"

#define NEVER INT64_MAX
#define START_OF_TIME (INT64_C(1772413200) * SECOND)

enum role { ROLE_CAPTURE, ROLE_APPLY, ROLE_COMMAND };

struct process {
    enum role role;
    int id;
    const char *name;
    bool dead;     /* it has crashed: nothing that it still does has any effect */
    bool stopping; /* as after SIGTERM */
    bool troubled; /* a fault has struck it */
    bool rivalled; /* another of its role has run at the same time */
    int64_t frozen_until;
    const struct intent *intent; /* of a command that changes tables or their states */
    bool reads_as_capture;
};

/* Runs `first` as a thread of no process, until it returns. It must have joined all the others by then. */
void scheduler_run(uint64_t seed, bool traces, GThreadFunc first);

typedef struct thread thread;
/* `owner` may be NULL. */
thread *thread_start(struct process *owner, GThreadFunc body, void *data);
void *thread_join(thread *other);
/* NULL in the simulation's own threads. */
struct process *this_process(void);
/* The one variable that the product keeps for each thread. */
const void **thread_variable(void);

int64_t now(void);
void pause_for(int64_t duration);
/* Waits for wake_all(thing), or until the deadline. */
void await(const void *thing, int64_t deadline);
void wake_all(const void *thing);

uint32_t dice_bits(void);
/* From `least` to `most`, both included. */
int64_t dice_between(int64_t least, int64_t most);
bool dice_chance(double percent);
#define dice_pick(choices) (choices)[dice_between(0, G_N_ELEMENTS(choices) - 1)]

/* Memory that is zeroed, and lasts until the run ends. */
void *run_allocate(size_t size);

/* Two runs did the same if their fingerprints are equal. It takes in the time too. */
void fingerprint_add(const void *data, size_t length);
uint64_t fingerprint(void);

bool tracing(void);
void trace_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define trace(...) (tracing() ? trace_line(__VA_ARGS__) : (void)0)

/* Says what is wrong and how to replay it, and ends the program. */
G_NORETURN void fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
#define require(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
