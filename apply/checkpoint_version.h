/* The checkpoint's version stands for all of ironwake's tables in the target. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

#define CHECKPOINT_VERSION 1

/* Refuses a later release's checkpoint, and passes any other text. */
bool checkpoint_check_version(struct bytes text, struct error *err);
