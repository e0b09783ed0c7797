/* Keeps a capture and an apply running, as a container platform would, and at times a second of each. */
#pragma once
#include "world/scheduler.h"

void supervisor_start(void);
void supervisor_restart_apply(void);
/* Stops them all, and waits. */
void supervisor_stop(void);

struct process *process_new(enum role role, const char *name);
