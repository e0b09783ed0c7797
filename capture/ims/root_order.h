/* Finds a unit that would be applied after a batch job although it changed one of the job's roots first. No I/O.
 *
 * A job's changes are published at its start time, but were made later. So the roots that jobs committed are kept,
 * with the time of the last change to each, until the merge has passed those times. A unit that changed such a root
 * earlier is overtaken, which is a fault if it then commits. */
#pragma once
#include "capture/log/units.h"

typedef struct root_order root_order;

/* `saved` may be NULL. */
root_order *root_order_new(const json_t *saved);
void root_order_free(root_order *order); /* accepts NULL */
json_t *root_order_save(const root_order *order);
size_t root_order_size(const root_order *order);

/* `root` is a hash of the database and the root key. */
void root_order_note_change(const root_order *order, struct unit *unit, uint64_t root, const struct position *at);
/* Forgets the unit's changes after a savepoint. */
void root_order_undo(struct unit *unit, int64_t savepoint);
void root_order_commit_batch(root_order *order, const struct unit *unit);
/* Finds which of the units that stayed open across a job it overtook. */
void root_order_check_open(const root_order *order, const struct units *units);
/* No record older than `time` is still to come. */
void root_order_pass(root_order *order, int64_t time);

/* How many roots the open units have noted. */
size_t root_order_count_open(const struct units *units);
