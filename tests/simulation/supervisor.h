/* Keeps a capture and an apply running, as a container platform would, and judges how each process ends. */
#pragma once
#include "world/scheduler.h"

void supervisor_start(void);
void supervisor_restart_apply(void);
/* Stops them all, and waits. */
void supervisor_stop(void);
/* Whether the topic lacks a message now. */
bool supervisor_has_loss(void);
/* From its last backup. */
void supervisor_restore_target(void);
/* Whether apply has stopped at a gap in a spill since the last call. */
bool supervisor_take_broken_spill(void);
/* The same for an unsafe layout of this table. */
bool supervisor_take_unsafe_layout(size_t table);

struct process *process_new(enum role role, const char *name);
/* Fails the run unless some fault explains the error. Mends what it stopped at, as an operator would. */
void judge_failure(struct process *ended, const struct error *err);
