/* The `mappings` section of a pipeline file. */
#pragma once
#include "cli/pipeline.h"
#include "cli/pipeline/node.h"

/* Fills the pipeline's mappings from a tree that passed settings_check. */
bool pipeline_read_mappings(struct pipeline *loaded, const struct node *root, struct error *err);

/* A path of the pipeline file as the process sees it. The caller frees it. */
char *pipeline_resolve_path(const struct pipeline *loaded, const char *path);
