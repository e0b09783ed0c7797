/* The section "events" of the pipeline file. */
#pragma once
#include "cli/pipeline.h"
#include "cli/pipeline/node.h"

/* Fills `target.events`, once the target is read. */
bool pipeline_read_events(struct pipeline *loaded, const struct node *root, struct error *err);
