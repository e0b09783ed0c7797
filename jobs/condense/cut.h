/* The files of one partition's cuts, one cut after another; queue/condensed/index.h says what a crash leaves. */
#pragma once
#include "queue/condensed/entry.h"
#include "queue/condensed/units.h"

typedef struct cut_writer cut_writer;
/* Goes on after `last`: completes that cut's files, and deletes what an unfinished one left. */
cut_writer *cut_writer_open(const char *folder, int partition, const json_t *last, const unit_store *units,
                            struct error *err);
void cut_writer_close(cut_writer *out); /* accepts NULL */

/* It lasts until the cut ends. */
typedef struct cut_file cut_file;
/* A mapping's file, with a layout's number from 1. With no mapping, the file of what no mapping's has. */
cut_file *cut_add_file(cut_writer *out, const char *mapping, size_t layout, const json_t *schema, struct error *err);
/* `fields` is what follows `raw` in the record. */
bool cut_put(cut_file *file, const struct condensed_entry *entry, struct bytes fields, struct error *err);
/* The bytes in the largest file so far. */
int64_t cut_size(const cut_writer *out);

/* Adds the cut's number and files to `description`, and its files to the `totals` there, and makes it all durable. */
bool cut_finish(cut_writer *out, json_t *description, struct error *err);

/* Adds to a number under `totals` in a description. */
void cut_add_total(json_t *description, const char *mapping, const char *name, int64_t more);
/* Replaces an index file, given by its path in the folder. */
bool cut_write_index(const char *folder, const char *name, const json_t *object, struct error *err);
