#include "commands.h"

#include "apply/exceptions/exceptions.h"
#include "apply/refill.h"
#include "apply/spill/control.h"
#include "cli/stages.h"
#include "damage.h"
#include "model/model.h"
#include "supervisor.h"
#include "world/faults.h"
#include "world/memory_queue.h"

struct invocation {
    bool (*run)(const struct invocation *call, struct error *err);
    struct apply_settings settings;
    struct intent intent;
    bool changes_tables, reads_as_capture;
    enum spill_verb verb;
    size_t table;
    int64_t time;
    bool done;
    struct error err;
};

bool commands_may_overlap;

static gpointer invoke(gpointer data)
{
    struct invocation *call = data;
    call->done = call->run(call, &call->err);
    return NULL;
}

static bool run_command(const char *name, struct invocation *call)
{
    struct process *process = process_new(ROLE_COMMAND, name);
    process->intent = call->changes_tables ? &call->intent : NULL;
    process->reads_as_capture = call->reads_as_capture;
    process->rivalled = call->changes_tables && commands_may_overlap;
    call->settings = stage_command(site_pipeline());
    call->settings.is_load = call->intent.end > 0;
    thread_join(thread_start(process, invoke, call));
    if (call->done)
        return true;
    if (call->err.kind == ERROR_CONFIG) {
        trace("%s %d is refused: %s", name, process->id, call->err.cause);
        note(REFUSAL);
    } else {
        judge_failure(process, &call->err);
    }
    return false;
}

static double seconds_in(int64_t time)
{
    return time != 0 ? (double)(time - START_OF_TIME) / SECOND : 0;
}

static bool order(const struct invocation *call, struct error *err)
{
    trace("of \"%s\", with time %f", site.tables[call->table].name, seconds_in(call->time));
    return spill_control(&call->settings, call->verb, call->table, call->time, err);
}

bool command_mapping(enum spill_verb verb, size_t table, int64_t time)
{
    static const char *const names[] = {"drain", "discard", "park", "activate"};
    bool was_active = model_is_in_state(table, STATE_ACTIVE);
    struct invocation call = {.run = order, .changes_tables = true, .verb = verb, .table = table, .time = time};
    int64_t ends[MOST_SITE_PARTITIONS] = {0};
    for (int i = 0; i < site.partitions; i++)
        ends[i] = memory_queue_end_offset(site_pipeline()->cdc_topic, i);
    if (!run_command(names[verb], &call))
        return false;
    note(DRAIN + verb);
    if (commands_may_overlap)
        return true;
    if (verb != VERB_ACTIVATE)
        require(model_is_in_state(table, verb == VERB_PARK ? STATE_PARKED : STATE_SPILLING), "%s returned too soon",
                names[verb]);
    for (int i = 0; verb == VERB_DRAIN && was_active && time == 0 && i < site.partitions; i++)
        require(model_applied_offset(table, i) >= ends[i], "a drain left some of what the topic held");
    if (verb == VERB_DRAIN && was_active)
        require(model_has_reached(table, time), "a drain returned before the table had reached its time");
    return true;
}

/* A copy reads each hierarchy at some moment of its own. */
static bool add_copy(refill *cutover, const struct intent *copy, struct error *err)
{
    struct position position = {.time = copy->as_of, .file = bytes_of_text("copy")};
    int64_t moment = 0;
    for_records (record) {
        if (record->parent == NULL)
            moment = dice_between(copy->as_of, copy->until);
        const struct event *found = record_at(record, moment);
        if (found == NULL)
            continue;
        struct change change = event_unloaded(found, copy->as_of);
        trace("the copy has event %d", found->serial);
        position.record++;
        if (!refill_add(cutover, &change, &position, err))
            return false;
    }
    return true;
}

static bool load(const struct invocation *call, struct error *err)
{
    static const size_t indexes[MOST_MAPPINGS] = {0, 1, 2};
    const struct intent *copy = &call->intent;
    g_autofree char *id = g_strdup_printf("job%d", this_process()->id);
    struct refill_request request = {.settings = &call->settings,
                                     .mappings = indexes + copy->first,
                                     .mapping_count = copy->end - copy->first,
                                     .id = id,
                                     .as_of = copy->tells_times ? copy->as_of : 0,
                                     .until = copy->tells_times ? copy->until : 0,
                                     .layouts_at = copy->as_of};
    struct refill_counts counts[MOST_MAPPINGS] = {0};
    bool done_before;
    trace("of \"%s\", from a copy of %f to %f%s", site.tables[copy->first].name, seconds_in(copy->as_of),
          seconds_in(copy->until), copy->tells_times ? "" : ", without its times");
    g_autoptr(refill) cutover = refill_check(&request, err) ? refill_begin(&request, &done_before, err) : NULL;
    return cutover != NULL && add_copy(cutover, copy, err) && refill_commit(cutover, counts, err);
}

bool command_load(size_t table, int64_t as_of, int64_t until, bool tells_times)
{
    /* No copy is taken while the records are reformatted. */
    if (as_of < site.layout_from)
        until = MIN(until, site.layout_from - 1);
    struct intent intent = {site.is_ims ? 0 : table, site.is_ims ? site.table_count : table + 1, as_of, until,
                            tells_times};
    bool done = run_command("load", &(struct invocation){.run = load, .changes_tables = true, .intent = intent});
    if (done)
        note(LOAD);
    return done;
}

static bool recycle(const struct invocation *call, struct error *err)
{
    g_autoptr(json_t) open = exceptions_list(&call->settings, (struct exception_filter){.state = "open"}, err);
    if (json_array_size(open) == 0)
        return open != NULL;
    /* Meanwhile the engine may close any of them. */
    pause_for(dice_between(0, 500 * MILLISECOND));
    if (!fault_strikes(DISMISSAL))
        return exceptions_recycle(&call->settings, open, err);
    g_autoptr(json_t) one = json_pack("[O]", json_array_get(open, 0));
    int64_t count;
    return exceptions_dismiss(&call->settings, one, &count, err);
}

bool command_recycle(void)
{
    return run_command("recycle", &(struct invocation){.run = recycle});
}

static bool settle_doubts(const struct invocation *call, struct error *err)
{
    const struct apply_settings *settings = &call->settings;
    struct queue_use use = {.writes = true, .patience = settings->patience};
    g_autoptr(queue) handle = queue_open(settings->queue, use, err);
    g_autoptr(json_t) units = handle != NULL ? capture_list_units(handle, settings->topic, err) : NULL;
    for (size_t i = 0; i < json_array_size(units); i++) {
        const json_t *listed = json_array_get(units, i);
        const char *id = json_member_text(listed, "id");
        if (strcmp(json_member_text(listed, "state"), "in-doubt") != 0 || dice_chance(30))
            continue;
        const struct work_unit *unit = &workload.units[g_ascii_strtoll(id + 1, NULL, 10) - 1];
        g_autoptr(json_t) settled =
            capture_settle_unit(handle, settings->topic, id, unit->commits ? OUTCOME_COMMIT : OUTCOME_ROLLBACK, err);
        if (settled == NULL)
            return false;
        note(OPERATOR_MARKER);
    }
    return units != NULL;
}

bool command_settle_doubts(void)
{
    return run_command("uow", &(struct invocation){.run = settle_doubts, .reads_as_capture = true});
}
