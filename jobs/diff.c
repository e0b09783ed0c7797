#include "jobs/diff.h"

#include "base/log.h"
#include "capture/difference.h"
#include "jobs/unload/ordered.h"
#include "schema/mapping_layout.h"

enum { OLD, NEW, SIDES };

struct diff {
    const struct diff_request *request;
    struct ordered_input inputs[SIDES];
};

struct merge {
    const struct unload_subject *subject;
    struct buffer before;
    ordered_reader *readers[SIDES];
    struct unload_record records[SIDES];
    int64_t read;
    difference *out;
    struct buffer deleted; /* the `order` of the last segment deleted, which starts those of its descendants */
    int64_t inserts, updates, deletes;
};

static bool check(job *current, void *context, struct error *err)
{
    const struct diff *diff = context;
    return ordered_check(current, &diff->inputs[OLD], err) && ordered_check(current, &diff->inputs[NEW], err);
}

static bool sort(job *current, void *context, struct error *err)
{
    const struct diff *diff = context;
    return ordered_sort(current, &diff->inputs[OLD], err) && ordered_sort(current, &diff->inputs[NEW], err);
}

static bool has_ended(const struct unload_record *record)
{
    return record->change.after.data == NULL;
}

static bool advance(struct merge *merge, int side, struct error *err)
{
    struct unload_record *record = &merge->records[side];
    do {
        merge->read++;
        if (!ordered_next(merge->readers[side], record, err))
            return false;
    } while (!has_ended(record) && record->standing == RECORD_UNWANTED);
    return true;
}

static enum operation kind_of_delete(struct merge *merge, const struct unload_record *record)
{
    struct bytes order = record->order, ancestor = buffer_bytes(&merge->deleted);
    if (ancestor.length > 0 && ancestor.length < order.length &&
        memcmp(ancestor.data, order.data, ancestor.length) == 0)
        return OPERATION_CASCADE;
    merge->deleted.length = 0;
    buffer_append(&merge->deleted, order.data, order.length);
    return OPERATION_DELETE;
}

/* `order` is below 0 if only the old unload has the key, and above if only the new one has. */
static bool publish_change(struct merge *merge, int order, struct error *err)
{
    const struct unload_record *old = &merge->records[OLD], *shown = order < 0 ? old : &merge->records[NEW];
    struct change change = shown->change;
    if (order == 0 && bytes_equal(old->change.after, change.after))
        return true;
    change.operation = order > 0 ? OPERATION_INSERT : order == 0 ? OPERATION_UPDATE : kind_of_delete(merge, old);
    if (order <= 0)
        change.before = subject_redact(merge->subject, change.source, old->change.after, true, &merge->before);
    if (order < 0)
        change.after = (struct bytes){0};
    ++*(order > 0 ? &merge->inserts : order == 0 ? &merge->updates : &merge->deletes);
    return difference_put(merge->out, &change, &shown->position, err);
}

static bool merge_unloads(job *current, const struct diff *diff, struct merge *merge, struct error *err)
{
    const struct unload_record *old = &merge->records[OLD], *new = &merge->records[NEW];
    int64_t total = ordered_count(current, &diff->inputs[OLD]) + ordered_count(current, &diff->inputs[NEW]) + SIDES;
    g_autoptr(ordered_reader) olds = merge->readers[OLD] = ordered_open(current, &diff->inputs[OLD], err);
    g_autoptr(ordered_reader) news = merge->readers[NEW] =
        olds != NULL ? ordered_open(current, &diff->inputs[NEW], err) : NULL;
    bool sound = news != NULL && advance(merge, OLD, err) && advance(merge, NEW, err);
    while (sound && !(has_ended(old) && has_ended(new))) {
        int order = has_ended(old) ? 1 : has_ended(new) ? -1 : sorter_compare(old->order, new->order);
        sound = publish_change(merge, order, err) && (order > 0 || advance(merge, OLD, err)) &&
                (order < 0 || advance(merge, NEW, err)) && job_progress(current, merge->read, total, err);
    }
    buffer_free(&merge->deleted);
    buffer_free(&merge->before);
    return sound;
}

static bool publish(job *current, void *context, struct error *err)
{
    const struct diff *diff = context;
    const struct diff_request *request = diff->request;
    const struct apply_settings *settings = request->subject->settings;
    struct difference_request step = {.topic = settings->topic,
                                      .partitions = settings->partitions,
                                      .retention = settings->retention,
                                      .subject = request->subject->name,
                                      .from = ordered_digest(current, &diff->inputs[OLD]),
                                      .to = ordered_digest(current, &diff->inputs[NEW]),
                                      .label = request->label,
                                      .time = request->as_of != 0 ? request->as_of : job_started(current)};
    enum difference_verdict verdict = DIFFERENCE_FOLLOWS;
    g_autoptr(queue) handle =
        queue_open(settings->queue, (struct queue_use){.writes = true, .patience = settings->patience}, err);
    g_autoptr(difference) out = handle != NULL ? difference_begin(handle, &step, &verdict, err) : NULL;
    if (out == NULL)
        return false;
    if (verdict == DIFFERENCE_JUMPS)
        log_warning(
            "\"%s\" is not where the last diff of %s ended; the logs or a load must account for what lies between",
            request->files[OLD].path, step.subject);
    struct merge merge = {.subject = request->subject, .out = out};
    if ((verdict != DIFFERENCE_REPEATED && !merge_unloads(current, diff, &merge, err)) || !difference_end(out, err))
        return false;
    json_object_set_new(job_state(current), "counts",
                        json_pack("{sI sI sI sb}", "inserted", (json_int_t)merge.inserts, "updated",
                                  (json_int_t)merge.updates, "deleted", (json_int_t)merge.deletes, "repeated",
                                  verdict == DIFFERENCE_REPEATED));
    return true;
}

/* Segments with no unique key are told apart by their data, which cannot say whose a descendant is. */
static bool check_keys(const struct unload_subject *subject, struct error *err)
{
    for (size_t i = 0; i < subject->mapping_count; i++) {
        const struct dbd_segment *segment = mapping_segment(subject_mapping(subject, i));
        for (segment = segment != NULL ? segment->parent : NULL; segment != NULL; segment = segment->parent) {
            if (segment->key != NULL && segment->key_is_unique)
                continue;
            error_set(err, ERROR_CONFIG, "cannot compare mapping \"%s\" by key: its ancestor %s has no unique key",
                      subject_mapping(subject, i)->name, segment->name);
            return error_set_hint(err, "Replace the tables with \"ironwake load\".");
        }
    }
    return true;
}

json_t *diff_run(const struct job_settings *jobs, const struct diff_request *request, struct error *err)
{
    static const struct phase phases[] = {{"check", check, NULL}, {"sort", sort, NULL}, {"publish", publish, NULL}};
    const struct unload_subject *subject = request->subject;
    const struct unload_subject *old = request->old_subject != NULL ? request->old_subject : subject;
    struct diff diff = {request,
                        {{old, &request->files[OLD], "old", true}, {subject, &request->files[NEW], "new", true}}};
    g_autoptr(json_t) settings = unload_subject_settings(subject);
    json_object_set_new(settings, "old", unload_subject_settings(old));
    struct job_plan work = {
        .kind = "diff", .settings = settings, .phases = phases, .phase_count = G_N_ELEMENTS(phases), .context = &diff};
    g_autoptr(json_t) state =
        check_keys(subject, err) ? unload_job_run(jobs, work, subject, request->files, SIDES, err) : NULL;
    return json_incref(json_object_get(state, "counts"));
}
