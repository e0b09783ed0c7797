/* A mapping's Lua script, which changes or skips each record. It reaches nothing but the record. */
#pragma once
#include "schema/script/row.h"

#define SCRIPT_MAX_SOURCE_BYTES (1 << 20)
#define SCRIPT_MAX_MEMORY (64 << 20)
#define SCRIPT_MAX_SECONDS 1 /* of processor time, for one record */

typedef struct script script;

/* Runs the script's top level. Borrows `path` and `source`. Fails with ERROR_CONFIG. One thread uses it at a time. */
script *script_new(const char *path, struct bytes source, struct error *err);
void script_free(script *program); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(script, script_free)

enum script_outcome { SCRIPT_KEEP, SCRIPT_SKIP, SCRIPT_FAILED /* only then is `err` set, to ERROR_DATA */ };

/* `row` is the same on every call. */
enum script_outcome script_run(script *program, script_row *row, struct error *err);

uint64_t script_overruns(const script *program);
