/* A pipeline's settings as its two stages take them. They borrow from the pipeline. */
#pragma once
#include "apply/apply.h"
#include "capture/capture.h"
#include "cli/command.h"
#include "cli/pipeline.h"

/* With `once`, an outage is waited out for a minute, and otherwise for as long as it lasts. */
struct capture_settings stage_capture(const struct pipeline *loaded, bool once);
struct apply_settings stage_apply(const struct pipeline *loaded, const atomic_bool *finish);

/* For a command that runs no engine. */
struct apply_settings stage_command(const struct pipeline *loaded);

/* Parses a command whose first operand is a pipeline file, and loads that. */
struct pipeline *stage_load(const struct command *command, int argc, char **argv, const GOptionEntry *options,
                            struct error *err);
/* The same with capture's options, --once and --accept-gap, which it sets in the pipeline's source, and
 * --listen, whose address the caller frees. */
struct pipeline *stage_load_for_capture(const struct command *command, int argc, char **argv, char **listen,
                                        struct error *err);

#define OPTION_LISTEN(address)                                                                                         \
    {                                                                                                                  \
        "listen", 0, 0, G_OPTION_ARG_FILENAME, address,                                                                \
            "Serve metrics, probes and a status page at HOST:PORT; a bare port is on loopback", "ADDRESS"              \
    }

#define OPTION_ONCE(flag)                                                                                              \
    {                                                                                                                  \
        "once", 0, 0, G_OPTION_ARG_NONE, flag, "Do what can be done now, say what is waited for, and exit", NULL       \
    }
