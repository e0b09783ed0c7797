#include "supervisor.h"

#include <inttypes.h>

#include "cli/stages.h"
#include "model/model.h"
#include "model/topic.h"
#include "world/faults.h"
#include "world/memory_queue.h"
#include "world/memory_target.h"

struct service {
    struct process *process;
    thread *main;
    bool has_ended;
};

static struct {
    thread *watcher;
    GPtrArray *services;
    int process_count;
    bool stopping;
    bool had_loss, had_expiry, had_restore, has_broken_spill;
    bool needs_remaking[MOST_MAPPINGS];
    int lost_partition;
    int64_t lost_offset; /* or -1 */
} supervisor;

struct process *process_new(enum role role, const char *name)
{
    struct process *process = run_allocate(sizeof *process);
    *process = (struct process){
        .role = role, .id = ++supervisor.process_count, .name = name, .reads_as_capture = role == ROLE_CAPTURE};
    return process;
}

bool supervisor_has_loss(void)
{
    return supervisor.lost_offset >= 0;
}

static void set_lost(bool lost)
{
    trace("offset %" PRId64 " of partition %d is %s", supervisor.lost_offset, supervisor.lost_partition,
          lost ? "lost" : "restored");
    memory_queue_set_lost(site_pipeline()->cdc_topic, supervisor.lost_partition, supervisor.lost_offset, lost);
    supervisor.had_loss = true;
    if (!lost)
        supervisor.lost_offset = -1;
    model_note_loss(supervisor.lost_partition, supervisor.lost_offset);
}

static void perhaps_lose_a_message(void)
{
    if (supervisor.had_loss || supervisor.had_expiry || supervisor.had_restore)
        return;
    int partition = (int)dice_between(0, site.partitions - 1);
    int64_t offset = topic_pick_message(partition, memory_queue_unread(site_pipeline()->cdc_topic, partition));
    if (offset < 0 || !fault_strikes(MESSAGE_LOST))
        return;
    supervisor.lost_partition = partition;
    supervisor.lost_offset = offset;
    set_lost(true);
}

static void perhaps_expire_messages(void)
{
    if (supervisor_has_loss() || fault_is_on(RESTORE))
        return;
    const char *topic = site_pipeline()->cdc_topic;
    int partition = (int)dice_between(0, site.partitions - 1);
    /* Retention takes days, so it leaves something that the present capture wrote. */
    int64_t end = topic_last_message(partition);
    int64_t offset = dice_between(0, MAX(end, 0));
    if (offset == 0 || !topic_can_be_joined(partition, offset) ||
        !fault_strikes(offset > model_checkpoint_offset(partition) ? EARLY_RETENTION : RETENTION))
        return;
    trace("retention removes partition %d before offset %" PRId64, partition, offset);
    supervisor.had_expiry = true;
    memory_queue_expire(topic, partition, offset);
    model_note_expiry(partition, offset);
}

void supervisor_restore_target(void)
{
    trace("the target is restored");
    supervisor.had_restore = true;
    memory_target_restore();
    model_restore();
}

bool supervisor_take_broken_spill(void)
{
    bool is_broken = supervisor.has_broken_spill;
    supervisor.has_broken_spill = false;
    return is_broken;
}

bool supervisor_take_unsafe_layout(size_t table)
{
    bool stopped = supervisor.needs_remaking[table];
    supervisor.needs_remaking[table] = false;
    return stopped;
}

/* A restored checkpoint may need entries that were trimmed once they had been applied. */
static bool is_broken_spill(const struct error *err)
{
    return supervisor.had_restore && strstr(err->cause, "\"p.spill.") != NULL;
}

static bool is_explained(const struct process *ended, const struct error *err)
{
    switch (err->kind) {
    case ERROR_DATA:
        return !site.diverts && !g_str_has_prefix(err->cause, "conflict") && workload.has_flaws &&
               (ended->role == ROLE_COMMAND || ended->rivalled || model_is_at_flaw());
    case ERROR_DAMAGED:
        return (supervisor.had_loss && strstr(err->cause, "the topic has a gap") != NULL) ||
               (supervisor.had_expiry && strstr(err->cause, "removed before they were read") != NULL) ||
               is_broken_spill(err);
    case ERROR_FAILED:
    case ERROR_OUTAGE:
        /* A load must be run again if an exception was dismissed under it. */
        return ended->troubled || ended->rivalled || ended->stopping ||
               (ended->role == ROLE_COMMAND && strstr(err->cause, "\"ironwake_exceptions\" has changed") != NULL);
    case ERROR_CONFIG:
        return site.layout_change == CHANGE_UNSAFE && strstr(err->cause, "cannot be carried over") != NULL;
    default:
        return false;
    }
}

void judge_failure(struct process *ended, const struct error *err)
{
    trace("%s %d fails: %s", ended->name, ended->id, err->cause);
    /* A command's second connection finds the restored ledger, which lacks what the first one listed. */
    if (ended->dead || (supervisor.had_restore && strcmp(ended->name, "recycle") == 0))
        return;
    require(is_explained(ended, err), "%s %d stopped for no good reason: %s\n%s", ended->name, ended->id, err->cause,
            err->context);
    if (err->kind == ERROR_DATA) {
        note(STOP_AT_RECORD);
        site_mend();
    }
    for (size_t i = 0; err->kind == ERROR_CONFIG && i < site.table_count; i++) {
        if (strstr(err->cause, site.tables[i].name) != NULL) {
            note(STOP_AT_LAYOUT);
            supervisor.needs_remaking[i] = true;
        }
    }
    supervisor.has_broken_spill |= is_broken_spill(err);
    if (err->kind == ERROR_DAMAGED && ended->role == ROLE_APPLY && supervisor_has_loss()) {
        note(STOP_AT_LOSS);
        set_lost(false);
    }
}

static gpointer serve(gpointer data)
{
    static const atomic_bool at_once = true;
    struct service *service = data;
    struct capture_settings capturing = stage_capture(site_pipeline(), false);
    struct apply_settings applying = stage_apply(site_pipeline(), dice_chance(15) ? &at_once : NULL);
    struct error err = {0};
    trace("starts");
    if (!(service->process->role == ROLE_CAPTURE ? capture_run(&capturing, &err) : apply_run(&applying, &err)))
        judge_failure(service->process, &err);
    trace("has ended");
    service->has_ended = true;
    return NULL;
}

static void start_service(enum role role)
{
    struct service *service = run_allocate(sizeof *service);
    service->process = process_new(role, role == ROLE_CAPTURE ? "capture" : "apply");
    for (guint i = 0; i < supervisor.services->len; i++) {
        struct process *other = ((struct service *)supervisor.services->pdata[i])->process;
        if (other->role == role)
            other->rivalled = service->process->rivalled = true;
    }
    service->main = thread_start(service->process, serve, service);
    g_ptr_array_add(supervisor.services, service);
}

static void reap(void)
{
    for (guint i = supervisor.services->len; i-- > 0;) {
        const struct service *service = supervisor.services->pdata[i];
        if (service->has_ended) {
            thread_join(service->main);
            g_ptr_array_remove_index(supervisor.services, i);
        }
    }
}

/* A frozen process looks dead, so it gets a successor. */
static bool seems_to_run(enum role role)
{
    for (guint i = 0; i < supervisor.services->len; i++) {
        const struct process *process = ((struct service *)supervisor.services->pdata[i])->process;
        if (process->role == role && !process->dead && process->frozen_until < now())
            return true;
    }
    return false;
}

/* An apply that was replaced stands by, so the platform scales down in time. */
static void retire_spare(void)
{
    const struct service *chosen = supervisor.services->len > 2 && dice_chance(15)
                                       ? supervisor.services->pdata[dice_between(0, supervisor.services->len - 1)]
                                       : NULL;
    if (chosen != NULL && chosen->process->role == ROLE_APPLY)
        chosen->process->stopping = true;
}

static gpointer watch(gpointer unused)
{
    static const double restart_percents[] = {100, 60, 20};
    double restart_percent = dice_pick(restart_percents);
    while (!supervisor.stopping) {
        reap();
        for (enum role role = ROLE_CAPTURE; role <= ROLE_APPLY; role++) {
            if (seems_to_run(role) ? fault_strikes(SECOND_CAPTURE + role) : dice_chance(restart_percent))
                start_service(role);
        }
        retire_spare();
        perhaps_lose_a_message();
        perhaps_expire_messages();
        await(&supervisor, now() + dice_between(20 * MILLISECOND, 400 * MILLISECOND));
    }
    return unused;
}

void supervisor_start(void)
{
    memset(&supervisor, 0, sizeof supervisor);
    supervisor.services = g_ptr_array_new();
    supervisor.lost_offset = -1;
    supervisor.watcher = thread_start(NULL, watch, NULL);
}

static void signal_all(enum role role)
{
    for (guint i = 0; i < supervisor.services->len; i++) {
        struct process *process = ((struct service *)supervisor.services->pdata[i])->process;
        process->stopping |= process->role == role;
    }
}

void supervisor_restart_apply(void)
{
    signal_all(ROLE_APPLY);
}

void supervisor_stop(void)
{
    supervisor.stopping = true;
    wake_all(&supervisor);
    thread_join(supervisor.watcher);
    signal_all(ROLE_CAPTURE);
    signal_all(ROLE_APPLY);
    for (guint i = 0; i < supervisor.services->len; i++)
        thread_join(((struct service *)supervisor.services->pdata[i])->main);
    g_ptr_array_unref(supervisor.services);
}
