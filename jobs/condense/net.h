/* Cuts a stretch of entries down to the last change of each raw key, in bounded memory: it sorts them by key, drops
 * what a later change stands for, and sorts the rest back into commit order. */
#pragma once
#include "jobs/condense/rows.h"
#include "jobs/sorter.h"

typedef struct netter netter;
/* The two files are used anew for each cut. */
netter *netter_new(const struct apply_settings *settings, struct work_file by_key, struct work_file by_commit,
                   struct error *err);
void netter_free(netter *net); /* accepts NULL */

/* `change` is NULL for an entry that is not a committed change. */
bool netter_add(netter *net, const struct condensed_entry *entry, const struct change *change, struct error *err);
/* The bytes added since the last netter_give. */
int64_t netter_size(const netter *net);
bool netter_give(netter *net, row_maker *rows, struct error *err);
