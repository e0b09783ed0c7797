/* A load's quick path: decodes records and inserts them a batch at a time, on a second thread, into tables that it has
 * emptied. A record that is not valid, and every record of a batch that the target refuses, is handed back. */
#pragma once
#include "apply/lane.h"
#include "apply/refill.h"
#include "apply/targets/target.h"

struct bulk_hooks {
    void *context;
    /* The target is free during the call. `singly`: the record may be valid, and is to be written alone. */
    bool (*take_leftover)(void *context, size_t mapping, const struct message *record, bool singly, struct error *err);
};

typedef struct bulk bulk;
/* Borrows the request and the target, which must be in a transaction. `shapes` are a session's lanes. */
bulk *bulk_new(const struct refill_request *request, const struct lane *shapes, struct target *handle,
               struct bulk_hooks hooks, struct error *err);
void bulk_free(bulk *load); /* accepts NULL */

bool bulk_add(bulk *load, const struct message *record, struct error *err);
/* Writes the rest, and sets the counts of what was not handed back. */
bool bulk_finish(bulk *load, struct refill_counts *counts, struct error *err);
