/* What goes wrong, how often, and a count of all that has happened. Each run has its own rates, and leaves some faults
 * out altogether, since a storm of one kind hides what another would find. */
#pragma once
#include "base/error.h"

enum happening {
#define HAPPENING(name, text, percent) name,
#include "world/happenings.def"
#undef HAPPENING
    HAPPENINGS
};

/* Draws the run's rates and memory budgets. */
void faults_begin(void);
/* No fault strikes from now on. */
void faults_end(void);
/* Whether this run has the fault at all. */
bool fault_is_on(enum happening fault);

/* Rolls the dice for a fault, and counts it if it strikes. */
bool fault_strikes(enum happening fault);
void note(enum happening what);

/* Stands before and after each call to a server. It takes some time, in which the process may crash, freeze or be told
 * to stop. False if it is dead. */
bool survive_call(struct error *err);
bool is_alive(struct error *err);

/* Of all runs so far. */
void happenings_print(void);
