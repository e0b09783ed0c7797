/* Moving a target's checkpoints by other means than following the topic. Each partition is taken as a command takes
 * it, so an engine that is running waits, and then goes on from what it finds. */
#pragma once
#include "apply/apply.h"

/* Makes the first unit committed at or after `time` the next one applied: applies again those that are behind the
 * checkpoint, or skips those before it. Fails with ERROR_CONFIG, and changes nothing, if the topic has lost any of
 * what is wanted. Unless `again`, it leaves alone a partition that was last restarted from this very time. */
bool restart_from_time(const struct apply_settings *settings, int64_t time, bool again, struct error *err);

/* Applies what a folder of condense files has beyond the checkpoints, and leaves those at the files' end. */
bool restart_from_files(const struct apply_settings *settings, const char *folder, struct error *err);

/* Fails with ERROR_CONFIG if the topic shows a DL/I batch job that began before `time` and went on to it or beyond.
 * Such a job's units all stand at its start, so no cut of the topic is the database as of that time. */
bool check_outside_batch_jobs(const struct apply_settings *settings, int64_t time, struct error *err);
