/* Abandons a computation that takes too much processor time. Lua's own hooks cannot: they do not fire inside a string
 * pattern, a sort or an error handler. */
#pragma once
#include <stdbool.h>

typedef struct watchdog watchdog;

watchdog *watchdog_new(int seconds);
void watchdog_free(watchdog *guard); /* accepts NULL */

/* False if `work` was cut off, at any instruction outside a hold. What it was changing must then be thrown away. */
bool watchdog_run(watchdog *guard, void (*work)(void *context), void *context);

/* Brackets what must not be cut off, such as anything that calls malloc. Nothing between the two may jump out. */
void watchdog_hold(watchdog *guard);
void watchdog_release(watchdog *guard);
