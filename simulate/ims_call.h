/* The data elements that IMS captures for one DL/I call. */
#pragma once
#include "simulate/log_writer.h"

/* Appends them to `out`, with their keys and data run-length encoded if `compressed`. */
void ims_call_write(const struct alphabet *ebcdic, const struct logged_change *change, bool compressed,
                    struct buffer *out);
