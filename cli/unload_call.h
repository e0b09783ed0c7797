/* What load, verify and diff share: PIPELINE MAPPING FILE..., and the options that say how an unload is to be read. */
#pragma once
#include "cli/stages.h"
#include "jobs/unload/reader.h"

enum { MOST_UNLOADS = 2 };

/* Starts as {0}. */
typedef struct unload_call {
    struct pipeline *pipeline;
    struct unload_subject *subject;
    struct unload_subject *old_subject; /* diff: NULL unless --old-as-of is given */
    struct unload_file files[MOST_UNLOADS];
    int64_t as_of; /* 0 if not given */
    gboolean as_json;
    /* Private: */
    struct arguments parsed;
    struct apply_settings settings;
    struct unload_options options;
    char **address_files, **record_counts;
    char *as_of_text, *old_as_of_text;
} unload_call;

/* `own` is the command's one option of its own. `as_of_help` says what --as-of means to it. */
bool unload_call_parse(struct unload_call *call, const struct command *command, int argc, char **argv,
                       const GOptionEntry *own, const char *as_of_help, int file_count, struct error *err);
void unload_call_clear(struct unload_call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(unload_call, unload_call_clear)
