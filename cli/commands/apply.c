#include "base/shutdown.h"
#include "cli/stages.h"

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    static const atomic_bool now = true;
    gboolean once = FALSE;
    const GOptionEntry options[] = {OPTION_ONCE(&once), G_OPTION_ENTRY_NULL};
    shutdown_on_signals();
    g_autoptr(pipeline) loaded = stage_load(command, argc, argv, options, err);
    if (loaded == NULL)
        return false;
    struct apply_settings settings = stage_apply(loaded, once ? &now : NULL);
    return apply_run(&settings, err);
}

const struct command apply_command = {
    .name = "apply",
    .operands = "PIPELINE",
    .summary = "Write the queue's committed changes to the target",
    .examples = "  ironwake apply bank.yaml          follow the queue until SIGTERM\n"
                "  ironwake apply bank.yaml --once   apply what it holds now\n"
                "  ironwake apply bank.yaml --once --set target=sqlite:copy.db\n",
    .run = run,
};
