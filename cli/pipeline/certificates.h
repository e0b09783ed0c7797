/* The certificates and keys that librdkafka and libpq open for themselves. */
#pragma once
#include "cli/pipeline/node.h"

/* Makes their paths relative to `folder`, as every other path in a pipeline file is. For a tree that passed its check.
 */
void certificates_locate(struct node *root, const char *folder);
