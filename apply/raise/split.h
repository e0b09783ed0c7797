/* Splitting a target's partitions at a RAISE note, in one transaction. */
#pragma once
#include "apply/apply.h"
#include "apply/checkpoint.h"
#include "queue/raise.h"

/* Fails with ERROR_CONFIG if a mapping has a spill, or may get one. */
bool split_check_spills(const struct checkpoint *point, bool may_catch_up, struct error *err);

/* The target's `count` partitions have each been applied up to a RAISE note or the topic's end. Takes it past the
 * earliest such note; or if there is none, to `settings->partitions`. `*done`: there was nothing to do. */
bool split_partitions(const struct apply_settings *settings, queue *handle, int count, bool *done, struct error *err);
