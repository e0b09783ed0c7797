/* An operator's commands. Each runs as a process of its own, which faults strike like any other, and returns false if
 * that failed or was refused. It may have had its effect all the same. */
#pragma once
#include "apply/spill/spill.h"

/* If so, another command may have undone one by the time that it returns. */
extern bool commands_may_overlap;

bool command_mapping(enum spill_verb verb, size_t table, int64_t time);

/* Loads the table, or all of an IMS database's, from a copy taken between two times while updates ran.
 * `tells_times`: the load is given them. */
bool command_load(size_t table, int64_t as_of, int64_t until, bool tells_times);

/* Recycles the open exceptions, or dismisses one. */
bool command_recycle(void);
/* Closes each unit that is listed as in doubt, with its true outcome. */
bool command_settle_doubts(void);
