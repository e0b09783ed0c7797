/* Pairs the patterns of a pipeline with the logs in a saved state, so that a log keeps its number and its place when
 * the patterns are reordered or edited. Private to capture/source*.c. */
#pragma once
#include "capture/source_lane.h"

/* Returns a lane for each pattern, in the order of their numbers. `saved` starts as the array of saved lanes, and is
 * left with those that no pattern claims. New logs are numbered from `*next_number`. */
GPtrArray *lanes_restore(struct lane_context *context, json_t *saved, int32_t *next_number);
