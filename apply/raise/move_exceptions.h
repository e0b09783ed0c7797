/* At a raise, an exception that still matters goes with its key, so that a later change supersedes it. */
#pragma once
#include "apply/apply.h"
#include "apply/targets/target.h"
#include "queue/raise.h"

/* Before the transaction begins. */
bool move_exceptions_prepare(struct target *handle, struct error *err);
/* In the open transaction. Each open one is also published again, in its new partition of the exception topic, since
 * a copy back to the CDC topic keeps a message's partition. */
bool move_exceptions(const struct apply_settings *settings, struct target *handle, struct raise raise, int64_t *moved,
                     struct error *err);
