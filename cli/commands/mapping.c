#include <stdio.h>

#include "apply/spill/control.h"
#include "base/shutdown.h"
#include "cli/stages.h"

static const struct verb {
    const char *name;
    enum spill_verb verb;
    const char *outcome;
} verbs[] = {
    {"drain", VERB_DRAIN,
     "is spilling. Its table has every change up to here, and is left alone until you activate it."},
    {"discard", VERB_DISCARD,
     "is spilling, less what was waiting. Its table is left alone until you load and activate it."},
    {"park", VERB_PARK, "is parked. Its changes are dropped and counted."},
    {"activate", VERB_ACTIVATE, "is activated. Apply catches up with its spill; \"ironwake status\" shows how far."},
};

static const struct verb *find_verb(const char *name, const char *from, const char *until, struct error *err)
{
    for (const struct verb *verb = verbs; verb < verbs + G_N_ELEMENTS(verbs); verb++) {
        if (strcmp(verb->name, name) != 0)
            continue;
        if ((from == NULL || verb->verb == VERB_ACTIVATE) && (until == NULL || verb->verb == VERB_DRAIN))
            return verb;
        error_set(err, ERROR_CONFIG, "--from goes with activate alone, and --until with drain");
        return NULL;
    }
    error_set(err, ERROR_CONFIG, "\"%s\" is not drain, discard, park or activate", name);
    error_set_hint(err, "Run \"ironwake mapping --help\" for examples.");
    return NULL;
}

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    g_autofree char *from = NULL;
    g_autofree char *until = NULL;
    const GOptionEntry options[] = {
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &from, "With activate: drop the units committed before this time",
         "TIME"},
        {"until", 0, 0, G_OPTION_ARG_FILENAME, &until,
         "With drain: apply up to this time, and wait for the logs to reach it", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(arguments) parsed = {0};
    int64_t time = 0;
    if (!command_parse(command, argc, argv, options, 3, 3, &parsed, err))
        return false;
    const struct verb *verb = find_verb(parsed.operands[0], from, until, err);
    if (verb == NULL || ((from != NULL || until != NULL) && !time_parse(from != NULL ? from : until, &time, err)))
        return false;
    /* 0 stands for no time. */
    time = from != NULL || until != NULL ? MAX(time, 1) : 0;
    g_autoptr(pipeline) loaded = pipeline_load(parsed.operands[1], parsed.overrides, err);
    size_t mapping = 0;
    if (loaded == NULL || !mapping_find(loaded->mappings, loaded->mapping_count, parsed.operands[2], &mapping, err))
        return false;
    struct apply_settings settings = stage_command(loaded);
    shutdown_on_signals();
    if (!spill_control(&settings, verb->verb, mapping, time, err))
        return false;
    printf("Mapping \"%s\" %s\n", parsed.operands[2], verb->outcome);
    return true;
}

const struct command mapping_command = {
    .name = "mapping",
    .operands = "drain|discard|park|activate PIPELINE MAPPING",
    .summary = "Take one table offline while the rest replicate, and bring it back",
    .examples = "  ironwake mapping drain bank.yaml accounts      apply what is waiting, then spill\n"
                "  ironwake mapping discard bank.yaml accounts    drop what is waiting, then spill\n"
                "  ironwake mapping park bank.yaml accounts       drop its changes from now on\n"
                "  ironwake mapping activate bank.yaml accounts   apply the spill, then the live changes\n"
                "  ironwake mapping activate bank.yaml accounts --from 2026-03-02T01:00:00Z\n",
    .run = run,
};
