/* The reader of a CICS replication log. A unit is a task of one region's run, up to its commit or backout record. */
#pragma once
#include "capture/log/reader.h"

/* `saved` may be NULL. Borrows `routes`. */
struct log_reader *cics_reader_new(GHashTable *routes, const json_t *saved);
