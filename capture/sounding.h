/* Finds out how capture is doing, from any process. It changes nothing. */
#pragma once
#include "capture/capture.h"
#include "capture/pulse.h"

/* Gives capture's latest pulse, with `at` set to when it was last heard. If it is not running and `reads_logs` is set,
 * the backlog is that of the log files as they are now, provided that they can be seen from here. */
bool capture_sound(queue *handle, const struct capture_settings *settings, bool reads_logs, struct pulse *beat,
                   struct error *err);
