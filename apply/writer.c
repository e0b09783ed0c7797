#include "apply/writer.h"

#include <stdatomic.h>

#include "apply/checkpoint.h"

struct writer {
    struct target *target;
    const struct state_owner *owner;
    const char *const *names;
    size_t mapping_count;
    int64_t *conflicts; /* per mapping, since the start: the checkpoints that we are given lack them */
    bool in_transaction;
    _Atomic int64_t committed_offset;

    GThread *thread;
    GMutex lock;
    GCond changed;
    struct parcel parcel;
    atomic_bool busy;
    bool stopping;
    struct error failure;
};

static bool report_conflict(const struct plan *plan, size_t index, struct error *err)
{
    const struct step *step = &plan->steps[index];
    if (step->row_count > 1)
        return error_set(err, ERROR_DATA, "conflict in table \"%s\"", step->table->name);
    g_autofree char *key = row_describe_key(step->table, step->rows[0], step->key_count);
    bool inserts = step->statement == STATEMENT_INSERT || step->statement == STATEMENT_INSERT_MISSING;
    const char *found = inserts || plan->checks[index].expect == EXPECT_NONE ? "already has a row"
                        : step->affected > 1                                 ? "has several rows"
                                                                             : "has no row";
    error_set(err, ERROR_DATA, "conflict: table \"%s\" %s with %s", step->table->name, found, key);
    return error_set_hint(err, "The table differs from its source. Mend that row and run again, or set "
                               "\"on_conflict: upsert\" to make each row what its change says.");
}

static bool write_rows(writer *out, const struct parcel *parcel, struct error *err)
{
    struct plan plan = batch_plan(parcel->rows, parcel->name_conflicts);
    size_t done = 0;
    bool written = plan.count == 0 || out->target->ops->write(out->target, plan.steps, plan.count, &done, err);
    /* A conflict comes first, since it may be the cause of a later step's failure. */
    for (size_t i = 0; i < done; i++) {
        int64_t conflicts = plan_conflicts(&plan, i);
        if (conflicts > 0 && !plan.checks[i].lenient)
            return report_conflict(&plan, i, err);
        if (conflicts > 0)
            out->conflicts[plan.checks[i].table] += conflicts;
    }
    if (written || err->kind == ERROR_OUTAGE)
        return written;
    const struct step *step = &plan.steps[MIN(done, plan.count - 1)];
    g_autofree char *key = row_describe_key(step->table, step->rows[0], step->key_count);
    error_add_context(err, "writing to table \"%s\"%s%s", step->table->name,
                      step->row_count == 1 ? " the row with " : "", step->row_count == 1 ? key : "");
    return error_set_hint(err, "Change the table, its grants or the mapping's rules to fit, and run again.");
}

static bool write_parcel(writer *out, const struct parcel *parcel, struct error *err)
{
    if (!out->in_transaction && !state_begin(out->target, out->owner, err))
        return false;
    out->in_transaction = parcel->checkpoint == NULL;
    if (!write_rows(out, parcel, err))
        return false;
    if (parcel->checkpoint == NULL)
        return true;
    for (size_t i = 0; i < out->mapping_count; i++) {
        if (out->conflicts[i] > 0)
            checkpoint_json_count(parcel->checkpoint, out->names[i], COUNT_CONFLICTS, out->conflicts[i]);
    }
    if (!state_commit(out->target, out->owner, parcel->checkpoint, err))
        return false;
    out->committed_offset = parcel->next_offset;
    return true;
}

static gpointer work(gpointer data)
{
    writer *out = data;
    g_mutex_lock(&out->lock);
    while (out->busy || !out->stopping) {
        if (!out->busy) {
            g_cond_wait(&out->changed, &out->lock);
            continue;
        }
        g_mutex_unlock(&out->lock);
        struct error err;
        if (out->failure.kind == ERROR_NONE && !write_parcel(out, &out->parcel, &err))
            out->failure = err;
        json_decref(out->parcel.checkpoint);
        g_mutex_lock(&out->lock);
        out->busy = false;
        g_cond_broadcast(&out->changed);
    }
    g_mutex_unlock(&out->lock);
    return NULL;
}

writer *writer_start(struct target *handle, const struct state_owner *owner, const char *const *names,
                     size_t mapping_count)
{
    writer *out = g_new0(writer, 1);
    out->target = handle;
    out->owner = owner;
    out->names = names;
    out->mapping_count = mapping_count;
    out->conflicts = g_new0(int64_t, mapping_count);
    out->committed_offset = -1;
    g_mutex_init(&out->lock);
    g_cond_init(&out->changed);
    out->thread = g_thread_new("writer", work, out);
    return out;
}

void writer_stop(writer *out)
{
    if (out == NULL)
        return;
    g_mutex_lock(&out->lock);
    out->stopping = true;
    g_cond_broadcast(&out->changed);
    g_mutex_unlock(&out->lock);
    g_thread_join(out->thread);
    g_mutex_clear(&out->lock);
    g_cond_clear(&out->changed);
    g_free(out->conflicts);
    g_free(out);
}

void writer_submit(writer *out, struct parcel parcel)
{
    g_mutex_lock(&out->lock);
    out->parcel = parcel;
    out->busy = true;
    g_cond_broadcast(&out->changed);
    g_mutex_unlock(&out->lock);
}

bool writer_is_idle(writer *out)
{
    return !out->busy;
}

bool writer_wait(writer *out, struct error *err)
{
    g_mutex_lock(&out->lock);
    while (out->busy)
        g_cond_wait(&out->changed, &out->lock);
    g_mutex_unlock(&out->lock);
    if (out->failure.kind == ERROR_NONE)
        return true;
    *err = out->failure;
    return false;
}

int64_t writer_committed_offset(writer *out)
{
    return out->committed_offset;
}
