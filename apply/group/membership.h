/* A pipeline's consumer group. */
#pragma once
#include "apply/apply.h"
#include "queue/group.h"

/* Eight hex digits that stand for the target's address, less its credentials and options. The caller frees them. */
char *target_tag(const struct target_settings *target);

/* `*group` is NULL on the local queue, which has no groups. */
bool membership_open(const struct apply_settings *settings, queue *handle, queue_group **group, struct error *err);

/* For a command that has moved a checkpoint: tells the lag tools. */
void membership_show_offset(const struct apply_settings *settings, queue *handle, int partition, int64_t offset);
