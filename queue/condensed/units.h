/* The saved chunks of one partition's open units, which are to condense what ironwake_units is to apply. Each cut
 * appends to a file of its own, and its description lists the chunks that still count, in whichever file. */
#pragma once
#include "base/error.h"
#include "base/json.h"

typedef struct unit_store unit_store;
/* As of the end of `cut`. Its files are opened now, so they stay readable when condense has done with them. */
unit_store *unit_store_open(const char *folder, int partition, const json_t *cut, struct error *err);
void unit_store_close(unit_store *store); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unit_store, unit_store_close)

/* Appends a chunk to `data`, once it has passed its checksum. */
bool unit_store_fetch(unit_store *store, struct bytes unit, int64_t chunk, struct buffer *data, struct error *err);
/* Visits every chunk, or with `headers_only` each unit's chunk 0. */
typedef bool (*chunk_visitor)(void *context, struct bytes unit, int64_t chunk, struct bytes data, struct error *err);
bool unit_store_visit(unit_store *store, bool headers_only, chunk_visitor visit, void *context, struct error *err);

/* Saves a chunk for the next cut, or drops it if `data` is absent. */
bool unit_store_put(unit_store *store, struct bytes unit, int64_t chunk, struct bytes data, struct error *err);
/* Makes those durable, and sets the cut's list. */
bool unit_store_end_cut(unit_store *store, json_t *cut, struct error *err);
/* Once the cut is recorded: deletes the files that it no longer needs. One that stays does no harm. */
void unit_store_prune(unit_store *store);
/* Whether it has the file of this cut open. */
bool unit_store_needs(const unit_store *store, int64_t cut);
