/* The sections "jobs" and "stats" of the pipeline file. */
#pragma once
#include "cli/pipeline.h"
#include "cli/pipeline/node.h"

/* `root` is the checked tree, with --set applied; `text` is the file, which tells the work folder without that. */
bool pipeline_read_jobs(struct pipeline *loaded, const struct node *root, struct bytes text, struct error *err);
void pipeline_free_jobs(struct pipeline *loaded);
