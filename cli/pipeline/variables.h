/* What a pipeline file takes from the environment and from other files. */
#pragma once
#include "cli/pipeline/node.h"

/* Replaces ${NAME}, ${NAME:-default} and ${file:PATH} in every value. PATH is relative to `folder`. What they hold is
 * never read as YAML, and is escaped where it stands as the user or the password of a URL. */
bool variables_expand(struct node *tree, const char *folder, struct error *err);
