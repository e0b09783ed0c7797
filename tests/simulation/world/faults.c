#include "world/faults.h"

#include <inttypes.h>
#include <stdio.h>

#include "apply/batch.h"
#include "apply/units/assembler.h"
#include "world/scheduler.h"
#include "world/seams.h"

static const struct {
    const char *text;
    double percent;
} kinds[HAPPENINGS] = {
#define HAPPENING(name, text, percent) {text, percent},
#include "world/happenings.def"
#undef HAPPENING
};

static int64_t counts[HAPPENINGS];

static struct {
    double percent[HAPPENINGS];
    bool over;
    int64_t latency;
    /* The product's budgets are megabytes. It is told that each byte is this many, which makes them tiny. */
    size_t batch_scale, unit_scale;
} weather;

void faults_begin(void)
{
    static const double weights[] = {0, 0, 0, 0.3, 1, 2};
    static const int64_t latencies[] = {50, 2 * MILLISECOND, 15 * MILLISECOND};
    static const size_t scales[] = {1, 1 << 14, 1 << 16, 1 << 18};
    for (size_t i = 0; i < HAPPENINGS; i++)
        weather.percent[i] = kinds[i].percent * dice_pick(weights);
    /* A backup is no use once the queue does not reach back to it, so a run has one or the other. */
    if (dice_chance(60))
        weather.percent[RESTORE] = 0;
    weather.over = false;
    weather.latency = dice_pick(latencies);
    weather.batch_scale = dice_pick(scales);
    weather.unit_scale = dice_pick(scales);
}

void faults_end(void)
{
    trace("the faults end");
    weather.over = true;
}

bool fault_is_on(enum happening fault)
{
    return weather.percent[fault] > 0;
}

void note(enum happening what)
{
    counts[what]++;
}

bool fault_strikes(enum happening fault)
{
    if (weather.over || !fault_is_on(fault) || !dice_chance(weather.percent[fault]))
        return false;
    note(fault);
    if (this_process() != NULL) {
        trace("FAULT: %s", kinds[fault].text);
        this_process()->troubled = true;
    }
    return true;
}

bool is_alive(struct error *err)
{
    return !this_process()->dead || error_set(err, ERROR_FAILED, "the process has crashed");
}

bool survive_call(struct error *err)
{
    struct process *self = this_process();
    if (!is_alive(err))
        return false;
    if (fault_strikes(CAPTURE_FREEZE + self->role))
        self->frozen_until = now() + dice_between(100 * MILLISECOND, 3 * SECOND);
    pause_for(dice_between(1, weather.latency));
    self->stopping |= fault_strikes(SIGNAL);
    self->dead = self->dead || fault_strikes(CAPTURE_CRASH + self->role);
    return is_alive(err);
}

void happenings_print(void)
{
    for (size_t i = 0; i < HAPPENINGS; i++)
        printf("%12" PRId64 "  %s\n", counts[i], kinds[i].text);
}

REPLACE(size_t, batch_size, const batch *rows)
{
    return real_batch_size(rows) * weather.batch_scale;
}

REPLACE(size_t, assembler_size, const assembler *units)
{
    return real_assembler_size(units) * weather.unit_scale;
}

REPLACE(void, assembler_save, assembler *units, size_t keep)
{
    real_assembler_save(units, keep / weather.unit_scale);
}
