#include "world/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <xxhash.h>

#include "simulate/random.h"

#define MOST_THREADS 256
#define STACK_BYTES ((size_t)192 * 1024)

struct thread {
    ucontext_t context;
    void *stack; /* kept from run to run */
    struct process *owner;
    GThreadFunc body;
    void *data, *result;
    const void *awaited, *variable;
    int64_t due;
    bool in_use, finished;
};

static struct thread threads[MOST_THREADS];

static struct {
    struct random dice;
    bool traces;
    int64_t clock;
    uint64_t fingerprint;
    GPtrArray *allocated;
    struct thread *running;
    size_t thread_count; /* none from here on is in use */
    ucontext_t caller;
} run;

static int64_t due_time(const struct thread *waiting)
{
    return MAX(waiting->due, waiting->owner != NULL ? waiting->owner->frozen_until : 0);
}

static void take_turns(void)
{
    struct thread *from = run.running, *next = NULL;
    int64_t earliest = NEVER;
    for (struct thread *each = threads; each < threads + run.thread_count; each++) {
        if (each->due < earliest && due_time(each) < earliest) {
            next = each;
            earliest = due_time(each);
        }
    }
    require(next != NULL, "every thread waits for another");
    run.clock = MAX(run.clock, earliest);
    run.running = next;
    if (next != from)
        swapcontext(&from->context, &next->context);
}

void await(const void *thing, int64_t deadline)
{
    run.running->awaited = thing;
    run.running->due = deadline;
    take_turns();
    run.running->awaited = NULL;
}

void wake_all(const void *thing)
{
    for (struct thread *each = threads; each < threads + run.thread_count; each++) {
        if (each->awaited == thing)
            each->due = MIN(each->due, run.clock + dice_between(1, 200));
    }
}

void pause_for(int64_t duration)
{
    await(NULL, run.clock + MAX(duration, 1));
}

static void enter_thread(void)
{
    struct thread *self = run.running;
    self->result = self->body(self->data);
    self->finished = true;
    if (self == threads)
        swapcontext(&self->context, &run.caller);
    wake_all(self);
    await(NULL, NEVER);
}

static void prepare_context(struct thread *fresh)
{
    if (fresh->stack == NULL) {
        fresh->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(fresh->stack != MAP_FAILED && mprotect(fresh->stack, (size_t)getpagesize(), PROT_NONE) == 0,
                "no memory for a stack");
    }
    getcontext(&fresh->context);
    fresh->context.uc_stack = (stack_t){.ss_sp = fresh->stack, .ss_size = STACK_BYTES};
    makecontext(&fresh->context, enter_thread, 0);
}

thread *thread_start(struct process *owner, GThreadFunc body, void *data)
{
    size_t slot = 0;
    while (slot < run.thread_count && threads[slot].in_use)
        slot++;
    require(slot < MOST_THREADS, "too many threads");
    run.thread_count = MAX(run.thread_count, slot + 1);
    threads[slot] = (struct thread){.stack = threads[slot].stack,
                                    .owner = owner,
                                    .body = body,
                                    .data = data,
                                    .due = run.clock + dice_between(1, 500),
                                    .in_use = true};
    prepare_context(&threads[slot]);
    return &threads[slot];
}

void *thread_join(thread *other)
{
    while (!other->finished)
        await(other, NEVER);
    other->in_use = false;
    other->owner = NULL;
    while (!threads[run.thread_count - 1].in_use)
        run.thread_count--;
    return other->result;
}

void scheduler_run(uint64_t seed, bool traces, GThreadFunc first)
{
    run.dice = (struct random){.seed = random_hash(seed, 0)};
    run.traces = traces;
    run.clock = START_OF_TIME;
    run.fingerprint = 0;
    run.allocated = g_ptr_array_new_with_free_func(g_free);
    run.thread_count = 0;
    run.running = thread_start(NULL, first, NULL);
    swapcontext(&run.caller, &run.running->context);
    require(run.thread_count == 1, "a thread was never joined");
    g_ptr_array_unref(run.allocated);
}

struct process *this_process(void)
{
    return run.running->owner;
}

const void **thread_variable(void)
{
    return &run.running->variable;
}

int64_t now(void)
{
    return run.clock;
}

uint32_t dice_bits(void)
{
    return (uint32_t)random_next(&run.dice);
}

int64_t dice_between(int64_t least, int64_t most)
{
    return least + random_below(&run.dice, (uint32_t)(most - least + 1));
}

bool dice_chance(double percent)
{
    return random_chance(&run.dice, percent);
}

void *run_allocate(size_t size)
{
    void *memory = g_malloc0(MAX(size, 1));
    g_ptr_array_add(run.allocated, memory);
    return memory;
}

void fingerprint_add(const void *data, size_t length)
{
    run.fingerprint = XXH3_64bits_withSeed(data, length, run.fingerprint + (uint64_t)run.clock);
}

uint64_t fingerprint(void)
{
    return run.fingerprint;
}

bool tracing(void)
{
    return run.traces;
}

static void print_line(const char *format, va_list arguments)
{
    const struct process *who = this_process();
    printf("%10.6f ", (double)(run.clock - START_OF_TIME) / SECOND);
    if (who != NULL)
        printf("%s %d: ", who->name, who->id);
    vprintf(format, arguments);
    putchar('\n');
}

void trace_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED at ");
    print_line(format, arguments);
    va_end(arguments);
    fflush(stdout);
    abort();
}
