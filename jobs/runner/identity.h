/* What makes two runs tries of the same job: the program's version, the phases, the settings and the input files. */
#pragma once
#include "jobs/runner.h"

/* Looks at each input's size and times, never at its contents. The caller owns the result. */
json_t *identity_take(const struct job_plan *plan, struct error *err);

/* Why `now` is another job than `before`, or NULL if it is the same. The caller frees it. Pure. */
char *identity_difference(const json_t *before, const json_t *now);

/* False if an input is a pipe or the like, which a later try cannot read again. Pure. */
bool identity_is_repeatable(const json_t *identity);
