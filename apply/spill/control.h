/* The operator's commands on a mapping's state. They change it in the target, in one transaction for all partitions,
 * so they work wherever the engine runs, or with none. */
#pragma once
#include "apply/apply.h"
#include "apply/spill/spill.h"

/* NAME.spill.MAPPING. The caller frees it. */
char *spill_topic_name(const struct apply_settings *settings, size_t mapping);
/* Removes the entries before `offset`, and warns if it cannot. */
void spill_trim(queue *handle, const char *topic, int partition, int64_t offset);

/* `time` is drain's --until or activate's --from, or 0. A drain returns once every partition is spilling, and applies
 * what is waiting itself if no engine does. If it fails or is interrupted, the mapping is active again. */
bool spill_control(const struct apply_settings *settings, enum spill_verb verb, size_t mapping, int64_t time,
                   struct error *err);
