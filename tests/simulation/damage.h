/* Harm to the topic and the target, and the judgement of whether a process had reason to stop. */
#pragma once
#include "world/scheduler.h"

void damage_begin(void);
/* May lose a message, until apply has stopped at it, or let retention take some. */
void damage_the_topic(void);
/* From its last backup. */
void damage_restore_target(void);

/* Fails the run unless some fault explains the error. Mends what it stopped at, where that takes no command. */
void judge_failure(struct process *ended, const struct error *err);

/* Whether the topic lacks a message now. */
bool damage_has_loss(void);
/* Whether apply has stopped at a gap in a spill since the last call. */
bool damage_take_broken_spill(void);
/* The same for an unsafe layout of this table. */
bool damage_take_unsafe_layout(size_t table);
