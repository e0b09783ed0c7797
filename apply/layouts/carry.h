/* Carries the rows that wait in a batch over a safe change of layout, so that the batch need not be cut there. Pure. */
#pragma once
#include "apply/batch.h"

/* Whether it can, for every version after `older` up to `newer`. */
bool carry_is_possible(const struct mapping *older, const struct mapping *newer);

/* `now` is the batch's table number `index`, which has just become that of the version after its rows'. */
void carry_rows(batch *rows, size_t index, const struct table *now);
