/* A folder for one test's files, and a check that shows the error. */
#pragma once
#include <criterion/criterion.h>

#include "base/error.h"

#define assert_ok(condition, err) cr_assert(condition, "%s\n%s", (err).cause, (err).context)

/* A path in a folder that scratch_remove deletes. It lasts as long. */
const char *scratch_path(const char *name);
void scratch_remove(void);
