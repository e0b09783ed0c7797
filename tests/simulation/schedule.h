/* One run. While the workload goes on, faults strike and operators give commands in no good order. Then the faults
 * end, the operators follow the runbooks, and the target must become all that the source has. */
#pragma once
#include <glib.h>

/* For scheduler_run. */
gpointer schedule_run(gpointer unused);
