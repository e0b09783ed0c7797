/* Decides what happens: which unit or batch job takes the next step, what it changes, and how it ends. */
#pragma once
#include "simulate/work.h"

/* Commits the settings' rows into each data set or segment type. */
void workload_preload(struct world *world);

typedef struct workload workload;
workload *workload_new(struct world *world);
void workload_free(workload *load);

/* Makes at most one change. False once all is done. */
bool workload_step(workload *load);
/* From now on nothing new starts, and what is open ends at its next step. */
void workload_wind_down(workload *load);
