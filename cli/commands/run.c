#include "apply/layouts/layouts.h"
#include "base/log.h"
#include "base/shutdown.h"
#include "cli/reload.h"
#include "cli/stages.h"
#include "cli/watch/listener.h"

struct capture_thread {
    struct capture_settings settings;
    atomic_bool ended;
    bool done;
    struct error err;
};

static gpointer run_capture(gpointer data)
{
    struct capture_thread *capture = data;
    shutdown_set_own_flag(reload_flag());
    capture->done = capture_run(&capture->settings, &capture->err);
    capture->ended = true;
    return NULL;
}

/* Apply goes on until it has written all that capture published, even if capture ends by failing. */
static bool run_both(const struct pipeline *loaded, bool once, listener *ear, struct error *err)
{
    struct capture_thread capture = {.settings = stage_capture(loaded, once)};
    struct apply_settings apply = stage_apply(loaded, &capture.ended);
    apply.patience = capture.settings.patience;
    apply.once = once;
    apply.stop = reload_flag();
    apply.progress = listener_engines(ear);
    GThread *thread = g_thread_new("capture", run_capture, &capture);
    bool applied = apply_run(&apply, err);
    /* A fault in the logs may be why the data does not fit, so capture is heard out and its error is the one given. */
    bool stopped_at_data = !applied && err->kind == ERROR_DATA;
    if (!*reload_flag() && (!once || !stopped_at_data))
        shutdown_request();
    g_thread_join(thread);
    if (stopped_at_data && !capture.done && capture.err.kind == ERROR_DAMAGED) {
        log_error(err);
        *err = capture.err;
    } else if (applied && !capture.done) {
        *err = capture.err;
    } else if (!capture.done && capture.err.kind != ERROR_OUTAGE && strcmp(capture.err.cause, err->cause) != 0) {
        log_error(&capture.err);
    }
    return applied && capture.done;
}

/* Capture would blank the wrong bytes before apply had refused the layouts. Apply reports any other failure. */
static bool check_redacting_layouts(const struct pipeline *loaded, struct error *err)
{
    struct apply_settings settings = stage_command(loaded);
    for (size_t i = 0; i < loaded->mapping_count; i++) {
        if (mapping_ever_redacts(loaded->mappings[i]) && !layouts_check_mapping(&settings, i, WAIVE_NOTHING, err))
            return err->kind != ERROR_CONFIG;
    }
    return true;
}

static bool run(const struct command *command, int argc, char **argv, struct error *err)
{
    shutdown_on_signals();
    reload_on_signal();
    g_autofree char *listen = NULL;
    g_autoptr(pipeline) loaded = stage_load_for_capture(command, argc, argv, &listen, err);
    listener *ear = NULL;
    if (loaded == NULL || !check_redacting_layouts(loaded, err) ||
        !listener_start(&ear, listen, loaded, (struct duties){.captures = true, .applies = true}, err))
        return false;
    g_auto(reload) cycle = {.current = loaded, .captures = true, .applies = true, .ear = ear};
    bool done;
    do {
        done = run_both(cycle.current, !loaded->source.following, ear, err);
    } while (reload_next(&cycle));
    return listener_end(ear, done, err);
}

const struct command run_command = {
    .name = "run",
    .operands = "PIPELINE",
    .summary = "Capture and apply in one process",
    .examples = "  ironwake run bank.yaml          replicate until SIGTERM\n"
                "  ironwake run bank.yaml --once   replicate what the logs hold now\n"
                "  ironwake run bank.yaml --set queue=kafka://localhost:9092\n",
    .run = run,
};
