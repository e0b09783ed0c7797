#include <inttypes.h>

#include "apply/raise/raise.h"
#include "base/log.h"
#include "base/shutdown.h"
#include "capture/raise.h"
#include "cli/stages.h"

static bool raise_topic(const struct apply_settings *settings, struct error *err)
{
    int64_t moved = 0;
    g_autoptr(queue) handle =
        queue_open(settings->queue, (struct queue_use){.writes = true, .patience = settings->patience}, err);
    if (handle == NULL || !capture_raise(handle, settings->topic, settings->partitions, &moved, err))
        return false;
    if (moved > 0)
        log_info("moved %" PRId64 " open unit(s) to the new partitions", moved);
    return true;
}

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    shutdown_on_signals();
    g_autoptr(pipeline) loaded = stage_load(command, argc, argv, NULL, err);
    if (loaded == NULL)
        return false;
    struct apply_settings settings = stage_command(loaded);
    if (!raise_check_target(&settings, err) || !raise_topic(&settings, err) || !raise_target(&settings, err))
        return false;
    log_info("pipeline \"%s\" has %d partition(s); start capture and apply", loaded->name, loaded->partitions);
    return true;
}

const struct command repartition_command = {
    .name = "repartition",
    .operands = "PIPELINE",
    .summary = "Raise the topics and the target to the pipeline's count of partitions",
    .examples = "  ironwake repartition bank.yaml   after \"partitions\" has been raised to a multiple in the file\n"
                "  ironwake repartition bank.yaml --set target=sqlite:copy.db   the same for a second target\n",
    .run = run,
};
