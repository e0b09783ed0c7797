#include "workload.h"

#include "image.h"
#include "world/faults.h"
#include "world/memory_target.h"
#include "world/scheduler.h"

#define MOST_OPEN_UNITS 4

struct workload workload;

struct drawing {
    int64_t time, lateness;
    struct work_unit *open[MOST_OPEN_UNITS];
    double end_percent, before_image_percent;
};

static struct change change_of(const struct record *record)
{
    return (struct change){.source = bytes_of_text(site.sources[record->source]),
                           .organization = site.is_ims ? ORGANIZATION_IMS : ORGANIZATION_KSDS,
                           .key = {record->key, (size_t)record->depth * KEY_BYTES},
                           .key_start = site.is_ims ? -1 : 0,
                           .root_length = KEY_BYTES};
}

static void add_record(struct record *parent, int type, int number)
{
    struct record *record = &workload.records[workload.record_count++];
    *record = parent != NULL ? *parent : (struct record){.root = record};
    record->parent = parent;
    record->source = type;
    image_put_packed(record->key + record->depth * KEY_BYTES, number);
    record->path[record->depth++] = number;
    struct change change = change_of(record);
    record->partition = change_partition(&change, site.partitions);
    for (int child = 1; site.is_ims && record->depth < MOST_LEVELS && child <= 2; child++)
        add_record(record, type + 1, child);
}

const struct event *record_at(const struct record *record, int64_t time)
{
    const struct event *change = record->last;
    while (change != NULL && (change->time > time || change->undone_at <= time))
        change = change->previous;
    return change != NULL && event_writes(change) ? change : NULL;
}

static struct event *add_event(const struct drawing *drawing, enum event_kind kind, struct work_unit *unit)
{
    struct event *event = &workload.events[workload.event_count++];
    *event = (struct event){.kind = kind,
                            .serial = workload.event_count,
                            .time = drawing->time,
                            .arrives_at = drawing->time + drawing->lateness,
                            .unit = unit,
                            .is_logged = kind != EVENT_TICK,
                            .undone_at = NEVER};
    return event;
}

static void draw_image(struct event *change)
{
    static const enum kind kinds[] = {KIND_A, KIND_A, KIND_A, KIND_L, KIND_L, KIND_X};
    change->record_kind = change->before != NULL && dice_chance(70) ? change->before->record_kind : dice_pick(kinds);
    change->flaw = fault_strikes(INVALID_RECORD)    ? FLAW_INVALID
                   : fault_strikes(REJECTED_RECORD) ? FLAW_REJECTED
                                                    : FLAW_NONE;
    change->amount = change->flaw == FLAW_REJECTED ? FORBIDDEN_AMOUNT : (int)dice_between(0, 900);
    change->tier = change->time < site.layout_from ? REFORMATTED_TIER : (int)dice_between(0, 6);
    image_write(change);
    workload.has_flaws |= change->flaw != FLAW_NONE;
}

static bool is_mapped(int type)
{
    for (size_t i = 0; i < site.table_count; i++) {
        if (site.tables[i].source == type)
            return true;
    }
    return false;
}

static struct event *add_change(const struct drawing *drawing, struct work_unit *unit, struct record *record,
                                enum operation operation)
{
    struct event *change = add_event(drawing, EVENT_CHANGE, unit);
    change->record = record;
    change->operation = operation;
    change->before = record_at(record, drawing->time);
    change->previous = record->last;
    record->last = change;
    change->is_logged = operation == OPERATION_CASCADE
                            ? site.logs_cascades && change->before != NULL
                            : is_mapped(record->source) || (site.is_ims && !event_writes(change));
    change->has_before_image =
        change->before != NULL && is_mapped(record->source) && dice_chance(drawing->before_image_percent);
    if (event_writes(change))
        draw_image(change);
    if (operation == OPERATION_INSERT && change->previous != NULL && change->previous->before != NULL)
        note(KEY_REUSE);
    return change;
}

/* Every key under the record gets a change, even if it has no record, so that a key's own changes tell all about it. */
static void add_delete(const struct drawing *drawing, struct work_unit *unit, struct record *record)
{
    bool parent_first = dice_chance(50), cascades = false;
    if (parent_first)
        add_change(drawing, unit, record, OPERATION_DELETE);
    for_records (under) {
        if (under->parent == record || (under->parent != NULL && under->parent->parent == record))
            cascades |= add_change(drawing, unit, under, OPERATION_CASCADE)->before != NULL;
    }
    if (!parent_first)
        add_change(drawing, unit, record, OPERATION_DELETE);
    if (cascades)
        note(CASCADE);
}

static void add_call(const struct drawing *drawing, struct work_unit *unit)
{
    struct record *record = &workload.records[dice_between(0, workload.record_count - 1)];
    while (record->parent != NULL && record_at(record->parent, drawing->time) == NULL)
        record = record->parent;
    if (record->root->holder != NULL && record->root->holder != unit)
        return;
    record->root->holder = unit;
    struct event *first = &workload.events[workload.event_count];
    if (record_at(record, drawing->time) == NULL)
        add_change(drawing, unit, record, OPERATION_INSERT);
    else if (dice_chance(65))
        add_change(drawing, unit, record, OPERATION_UPDATE);
    else
        add_delete(drawing, unit, record);
    first->starts_call = true;
}

static void undo_after(const struct drawing *drawing, const struct work_unit *unit, int serial)
{
    for_events (change) {
        if (change->unit == unit && change->serial > serial)
            change->undone_at = MIN(change->undone_at, drawing->time);
    }
}

static void add_savepoint(const struct drawing *drawing, struct work_unit *unit)
{
    int savepoint = 0;
    for_events (change) {
        if (change->unit == unit && change->starts_call && change->undone_at == NEVER && dice_chance(60))
            savepoint = change->serial - 1;
    }
    undo_after(drawing, unit, savepoint);
    struct event *marker = add_event(drawing, EVENT_MARKER, unit);
    marker->outcome = OUTCOME_SAVEPOINT;
    marker->savepoint = savepoint;
}

static void end_unit(const struct drawing *drawing, struct work_unit *unit)
{
    unit->commits = !fault_strikes(ROLLBACK);
    unit->in_doubt = fault_strikes(DOUBT);
    workload.has_doubts |= unit->in_doubt;
    if (!unit->commits)
        undo_after(drawing, unit, 0);
    unit->end = add_event(drawing, EVENT_MARKER, unit);
    unit->end->outcome = unit->in_doubt ? OUTCOME_IN_DOUBT : unit->commits ? OUTCOME_COMMIT : OUTCOME_ROLLBACK;
    for_records (record) {
        if (record->holder == unit)
            record->holder = NULL;
    }
}

static void end_all_units(struct drawing *drawing)
{
    for (size_t i = 0; i < MOST_OPEN_UNITS; i++) {
        drawing->time++;
        if (drawing->open[i] != NULL)
            end_unit(drawing, g_steal_pointer(&drawing->open[i]));
    }
}

/* Units may stay open across a new layout, unless it is unsafe. */
static void pass_time(struct drawing *drawing)
{
    int64_t time = drawing->time + (dice_chance(10) ? dice_between(1, SECOND) : dice_between(1, MILLISECOND));
    if (drawing->time < site.layout_from && time + MOST_OPEN_UNITS >= site.layout_from) {
        if (site.layout_change == CHANGE_UNSAFE || dice_chance(50))
            end_all_units(drawing);
        time = MAX(time, site.layout_from);
    }
    drawing->time = time;
}

static void take_step(struct drawing *drawing)
{
    struct work_unit **open = &dice_pick(drawing->open);
    pass_time(drawing);
    if (*open == NULL) {
        *open = &workload.units[workload.unit_count++];
        **open = (struct work_unit){0};
        g_snprintf((*open)->id, sizeof(*open)->id, "U%d", workload.unit_count);
        add_call(drawing, *open);
    } else if (dice_chance(drawing->end_percent)) {
        end_unit(drawing, g_steal_pointer(open));
    } else if (fault_strikes(SAVEPOINT)) {
        add_savepoint(drawing, *open);
    } else {
        add_call(drawing, *open);
    }
}

static void trace_event(const struct event *event)
{
    double time = (double)(event->time - START_OF_TIME) / SECOND;
    const struct record *record = event->record;
    if (event->kind == EVENT_MARKER)
        trace("event %d at %f: %s %s, savepoint %d, commits %d", event->serial, time, event->unit->id,
              outcome_name(event->outcome), event->savepoint, event->unit->commits);
    else if (event->kind == EVENT_CHANGE && (event->is_logged || event->before != NULL || event_writes(event)))
        trace("event %d at %f: %s %s %s %d.%d.%d [%d] kind %X, flaw %d%s%s%s", event->serial, time, event->unit->id,
              operation_name(event->operation), site.sources[record->source], record->path[0], record->path[1],
              record->path[2], record->partition, event->record_kind, event->flaw, event->is_logged ? "" : ", unlogged",
              event->has_before_image ? "" : ", no before image", event->undone_at != NEVER ? ", undone" : "");
}

void workload_draw(void)
{
    static const double end_percents[] = {10, 35, 60}, before_image_percents[] = {100, 100, 50};
    static const int64_t latenesses[] = {0, 0, 300 * MILLISECOND, 2 * SECOND};
    struct drawing drawing = {.time = now()};
    drawing.lateness = dice_pick(latenesses);
    drawing.end_percent = dice_pick(end_percents);
    drawing.before_image_percent = dice_pick(before_image_percents);
    workload.record_count = workload.unit_count = workload.event_count = 0;
    workload.has_flaws = workload.has_doubts = false;
    workload.lacks_before_images = drawing.before_image_percent < 100;
    int roots = (int)dice_between(2, site.is_ims ? 4 : 6);
    for (int type = 0; type < (site.is_ims ? 1 : 2); type++) {
        for (int number = 1; number <= (type == 0 ? roots : 2); number++)
            add_record(NULL, type, number);
    }
    for (int64_t steps = dice_between(20, 130); steps > 0 && workload.event_count < MOST_EVENTS - 20; steps--)
        take_step(&drawing);
    end_all_units(&drawing);
    drawing.time++;
    add_event(&drawing, EVENT_TICK, NULL);
    for_events (event)
        trace_event(event);
}

int64_t workload_end_time(void)
{
    return workload.events[workload.event_count - 1].time;
}

struct message event_message(const struct event *event)
{
    struct message message = {.kind = event->kind == EVENT_CHANGE ? MESSAGE_CHANGE : MESSAGE_MARKER,
                              .unit = bytes_of_text(event->unit->id),
                              .position = {.record = event->serial, .time = event->time, .file = bytes_of_text("log")}};
    if (event->kind == EVENT_MARKER) {
        message.marker =
            (struct marker){.outcome = event->outcome, .order_time = event->time, .savepoint = event->savepoint};
        return message;
    }
    message.change = change_of(event->record);
    message.change.operation = event->operation;
    if (event->has_before_image)
        message.change.before = image_at(event->before, event->time);
    if (event_writes(event))
        message.change.after = image_at(event, event->time);
    return message;
}

struct change event_unloaded(const struct event *change, int64_t time)
{
    struct change unloaded = change_of(change->record);
    unloaded.after = image_at(change, time);
    return unloaded;
}
