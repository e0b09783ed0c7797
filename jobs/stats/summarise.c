/* Phase 2: merges the sorted events, and sums them by mapping and hour into a DETAIL cycle. */
#include "jobs/stats/phases.h"
#include "jobs/stats/units.h"

#define HOUR (3600 * SECOND)

typedef struct summary {
    GTimeZone *zone;
    GHashTable *rows; /* a set of struct hour_row, by hour and mapping */
    size_t most_rows;
    int64_t last_hour;
    unit_counter *units;
    stats_store *store;
    sorter *detail, *carried, *new_exceptions;
    struct buffer last_exception;
    bool has_rows;
} summary;

static void summary_clear(struct summary *work)
{
    g_time_zone_unref(work->zone);
    g_hash_table_unref(work->rows);
    unit_counter_free(work->units);
    store_close(work->store);
    sorter_free(work->detail);
    sorter_free(work->carried);
    sorter_free(work->new_exceptions);
    buffer_free(&work->last_exception);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(summary, summary_clear)

static guint hash_row(gconstpointer data)
{
    const struct hour_row *row = data;
    return (guint)((uint64_t)(row->start / HOUR) * 2654435761U + (uint64_t)row->mapping);
}

static gboolean equal_rows(gconstpointer left, gconstpointer right)
{
    const struct hour_row *a = left, *b = right;
    return a->start == b->start && a->mapping == b->mapping;
}

static struct counts *counts_at(void *context, int64_t time, int64_t mapping)
{
    struct summary *work = context;
    if (time < work->last_hour || time >= work->last_hour + HOUR)
        work->last_hour = calendar_hour(work->zone, time);
    struct hour_row wanted = {.start = work->last_hour, .mapping = mapping};
    struct hour_row *row = g_hash_table_lookup(work->rows, &wanted);
    if (row == NULL) {
        row = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(work->rows, row);
    }
    return &row->counts;
}

static bool write_rows(struct summary *work, struct error *err)
{
    GHashTableIter rows;
    g_hash_table_iter_init(&rows, work->rows);
    for (gpointer row; g_hash_table_iter_next(&rows, &row, NULL); g_hash_table_iter_remove(&rows)) {
        work->has_rows = true;
        if (!sorter_add(work->detail, (struct bytes){0}, (struct bytes){row, sizeof(struct hour_row)}, err))
            return false;
    }
    return true;
}

static bool keep_within_memory(struct summary *work, struct error *err)
{
    return g_hash_table_size(work->rows) < work->most_rows || write_rows(work, err);
}

static bool carry(void *context, struct bytes key, struct bytes event, struct error *err)
{
    const struct summary *work = context;
    return sorter_add(work->carried, key, event, err);
}

static bool take_event(void *context, struct sorted_record event, struct error *err)
{
    struct summary *work = context;
    return unit_counter_add(work->units, event, err) && keep_within_memory(work, err);
}

static bool take_exception(void *context, struct sorted_record exception, struct error *err)
{
    struct summary *work = context;
    bool is_known = bytes_equal(exception.key, buffer_bytes(&work->last_exception));
    if (!is_known && !store_has_exception(work->store, exception.key, &is_known, err))
        return false;
    if (is_known)
        return true;
    work->last_exception.length = 0;
    buffer_append(&work->last_exception, exception.key.data, exception.key.length);
    struct hour_row row;
    memcpy(&row, exception.payload.data, sizeof row);
    counts_add(counts_at(work, row.start, row.mapping), &row.counts);
    counts_add(counts_at(work, row.start, 0), &row.counts);
    return sorter_add(work->new_exceptions, exception.key, (struct bytes){0}, err) && keep_within_memory(work, err);
}

static bool open_files(struct summary *work, job *current, const struct stats_request *request, struct error *err)
{
    struct work_file carried = job_new_file(current, FILE_CARRIED);
    carried.memory /= 4;
    return (work->store = store_open(request->stats->file, false, err)) != NULL &&
           (work->detail = sorter_open(job_new_file(current, FILE_DETAIL), err)) != NULL &&
           (work->carried = sorter_open(carried, err)) != NULL &&
           (work->new_exceptions = sorter_open(job_new_file(current, FILE_NEW_EXCEPTIONS), err)) != NULL;
}

bool stats_summarise(job *current, void *context, struct error *err)
{
    const struct stats_request *request = context;
    json_t *next = stats_next_state(current);
    g_auto(summary) work = {.zone = g_time_zone_new_identifier(request->stats->time_zone),
                            .rows = g_hash_table_new_full(hash_row, equal_rows, g_free, NULL),
                            .most_rows = request->jobs->memory / 4 / sizeof(struct hour_row)};
    work.last_hour = calendar_hour(work.zone, 0);
    work.units =
        unit_counter_new((struct units_setup){.mapping_count = json_array_size(json_object_get(next, "mappings")),
                                              .horizon = json_member_integer(next, "horizon"),
                                              .now = job_started(current),
                                              .counts_at = counts_at,
                                              .carry = carry,
                                              .context = &work});
    int64_t open_units = 0;
    bool summed =
        open_files(&work, current, request, err) && stats_visit_file(current, FILE_EVENTS, take_event, &work, err) &&
        unit_counter_finish(work.units, &open_units, err) &&
        stats_visit_file(current, FILE_EXCEPTIONS, take_exception, &work, err) && write_rows(&work, err) &&
        sorter_finish(work.detail, err) && sorter_finish(work.carried, err) && sorter_finish(work.new_exceptions, err);
    json_object_set_new(next, "open_units", json_integer(open_units));
    json_object_set_new(next, "cycle", json_integer(json_member_integer(next, "cycle") + work.has_rows));
    json_object_set_new(job_state(current), "made_cycle", json_boolean(work.has_rows));
    return summed;
}
