/* SplitMix64: the same numbers from the same seed on every machine, and a hash that needs no state. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

static inline uint64_t random_hash(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

struct random {
    uint64_t seed, drawn;
};

static inline uint64_t random_next(struct random *dice)
{
    return random_hash(dice->seed, dice->drawn++);
}

static inline uint32_t random_below(struct random *dice, uint32_t limit)
{
    return (uint32_t)((random_next(dice) >> 32) * limit >> 32);
}

static inline bool random_within_percent(uint64_t bits, double percent)
{
    return (double)(bits >> 32) < percent * (4294967296.0 / 100);
}

static inline bool random_chance(struct random *dice, double percent)
{
    return random_within_percent(random_next(dice), percent);
}
