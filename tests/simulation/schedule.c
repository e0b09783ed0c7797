#include "schedule.h"

#include "commands.h"
#include "damage.h"
#include "model/model.h"
#include "model/topic.h"
#include "supervisor.h"
#include "world/faults.h"
#include "world/memory_queue.h"
#include "world/memory_target.h"

#define TIME_TO_RECOVER (120 * SECOND)

static struct {
    int64_t storm_end;
    bool is_over;
} schedule;

static int64_t recent_time(void)
{
    int64_t time = now() - dice_between(0, 2 * SECOND);
    return MAX(time, START_OF_TIME);
}

static bool load_recent_copy(size_t table)
{
    int64_t as_of = recent_time();
    return command_load(table, as_of, dice_chance(30) ? as_of : dice_between(as_of, now()), true);
}

/* A load with no time is true only with the activation that gives one, so if that fails the table is loaded again. */
static void follow_unlogged_batch(size_t table)
{
    if (!command_mapping(VERB_DISCARD, table, 0))
        return;
    int64_t as_of = recent_time();
    if (command_load(table, as_of, now(), false) && command_mapping(VERB_ACTIVATE, table, as_of))
        return;
    while (!load_recent_copy(table))
        pause_for(500 * MILLISECOND);
}

static void give_any_command(void)
{
    size_t table = (size_t)dice_between(0, (int64_t)site.table_count - 1);
    int64_t choice = dice_between(1, 10), until = now() + dice_between(-SECOND, SECOND);
    if (!model_is_in_state(table, STATE_ACTIVE) && dice_chance(50))
        command_mapping(VERB_ACTIVATE, table, 0);
    else if (choice <= 3)
        command_mapping(VERB_DRAIN, table, 0);
    else if (choice == 4)
        command_mapping(VERB_DRAIN, table, CLAMP(until, START_OF_TIME, workload_end_time() - 1));
    else if (choice <= 6)
        command_mapping(choice == 5 ? VERB_DISCARD : VERB_PARK, table, 0);
    else if (choice == 7 && !commands_may_overlap)
        follow_unlogged_batch(site.is_ims ? 0 : table);
    else
        load_recent_copy(table);
}

static void back_up(void)
{
    trace("the target is backed up");
    memory_target_back_up();
    model_back_up();
}

static gpointer meddle(gpointer unused)
{
    bool gives_commands = dice_chance(70);
    while (now() < schedule.storm_end) {
        pause_for(dice_between(0, 1500 * MILLISECOND));
        if (fault_is_on(RESTORE) && dice_chance(40))
            back_up();
        else if (model_has_backup() && !damage_has_loss() && fault_strikes(RESTORE))
            damage_restore_target();
        if (gives_commands)
            give_any_command();
    }
    return unused;
}

static void bring_back(size_t table)
{
    if (!model_is_offline(table)) {
        if (damage_take_unsafe_layout(table) || model_needs_load(table) || model_is_overtaken())
            command_load(table, now(), now(), true);
    } else if (!command_mapping(VERB_ACTIVATE, table, 0) && dice_chance(50) &&
               command_mapping(VERB_DISCARD, table, 0) && load_recent_copy(table)) {
        command_mapping(VERB_ACTIVATE, table, 0);
    }
}

static bool has_recovered(void)
{
    bool recovered = topic_is_complete() && !damage_has_loss() && !model_is_overtaken() && model_open_exceptions() == 0;
    for (size_t table = 0; recovered && table < site.table_count; table++)
        recovered =
            model_is_in_state(table, STATE_ACTIVE) && !model_needs_load(table) && model_has_reached(table, NEVER);
    return recovered;
}

static void tend_tables(void)
{
    thread *second_operator = commands_may_overlap ? thread_start(NULL, meddle, NULL) : NULL;
    meddle(NULL);
    g_clear_pointer(&second_operator, thread_join);
    while (!has_recovered()) {
        bool parks = damage_take_broken_spill();
        for (size_t table = 0; table < site.table_count; table++) {
            if (parks)
                command_mapping(VERB_PARK, table, 0);
            bring_back(table);
        }
        pause_for(dice_between(200 * MILLISECOND, SECOND));
    }
    schedule.is_over = true;
}

static gpointer tend_leftovers(gpointer unused)
{
    int64_t mend_at = dice_between(now(), schedule.storm_end + SECOND);
    while (!schedule.is_over) {
        pause_for(dice_between(0, 1500 * MILLISECOND));
        if (workload.has_doubts && !topic_is_complete())
            command_settle_doubts();
        if (site.diverts && workload.has_flaws && !site.is_mended && now() >= mend_at) {
            site_mend();
            supervisor_restart_apply();
        }
        if (model_open_exceptions() > 0)
            command_recycle();
    }
    return unused;
}

static gpointer keep_time(gpointer unused)
{
    pause_for(schedule.storm_end - now());
    faults_end();
    await(&schedule, now() + TIME_TO_RECOVER);
    require(schedule.is_over, "the pipeline has not recovered");
    return unused;
}

gpointer schedule_run(gpointer unused)
{
    faults_begin();
    site_draw();
    workload_draw();
    topic_begin();
    model_begin();
    damage_begin();
    memory_queue_begin(topic_watch);
    memory_target_begin(model_check_commit);
    schedule.storm_end = workload_end_time() + dice_between(0, SECOND);
    schedule.is_over = false;
    commands_may_overlap = fault_strikes(SECOND_OPERATOR);

    supervisor_start();
    thread *timekeeper = thread_start(NULL, keep_time, NULL);
    thread *clerk = thread_start(NULL, tend_leftovers, NULL);
    tend_tables();
    thread_join(clerk);
    supervisor_stop();
    wake_all(&schedule);
    thread_join(timekeeper);

    model_check_commit();
    memory_target_end();
    memory_queue_end();
    model_end();
    return unused;
}
