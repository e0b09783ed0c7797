/* Phase 3 works out the new rows of every cycle that the DETAIL cycle touches, and phase 4 puts them in place. */
#include <inttypes.h>

#include "jobs/stats/phases.h"
#include "jobs/stats/report.h"

struct update {
    GTimeZone *zone;
    const json_t *next;
    stats_store *store;
    sorter *out;
    struct buffer key;
    struct cycle_row sum; /* of the additions with that key */
};

static struct bytes bytes_of_row(const struct cycle_row *row)
{
    return (struct bytes){(const uint8_t *)row, sizeof *row};
}

static bool spread_hour(void *context, struct sorted_record record, struct error *err)
{
    struct update *work = context;
    struct hour_row hour;
    memcpy(&hour, record.payload.data, sizeof hour);
    const json_t *name = json_array_get(json_object_get(work->next, "mappings"), (size_t)hour.mapping);
    for (enum cycle_kind kind = 0; kind < CYCLE_KINDS; kind++) {
        struct cycle_row row = {kind, calendar_slot(work->zone, kind, hour.start), .counts = hour.counts};
        g_strlcpy(row.mapping, json_string_value(name), sizeof row.mapping);
        if (kind == CYCLE_DETAIL)
            g_snprintf(row.slot.cycle, sizeof row.slot.cycle, "%08" PRId64, json_member_integer(work->next, "cycle"));
        uint8_t key[1 + sizeof row.slot.start + sizeof row.mapping] = {(uint8_t)kind};
        write_be64(key + 1, (uint64_t)row.slot.start);
        memcpy(key + 9, row.mapping, sizeof row.mapping);
        if (!sorter_add(work->out, (struct bytes){key, 9 + strlen(row.mapping)}, bytes_of_row(&row), err))
            return false;
    }
    return true;
}

static bool write_sum(struct update *work, struct error *err)
{
    return work->key.length == 0 || (store_add_stored(work->store, &work->sum, err) &&
                                     sorter_add(work->out, (struct bytes){0}, bytes_of_row(&work->sum), err));
}

static bool sum_addition(void *context, struct sorted_record record, struct error *err)
{
    struct update *work = context;
    struct cycle_row row;
    memcpy(&row, record.payload.data, sizeof row);
    if (bytes_equal(record.key, buffer_bytes(&work->key))) {
        counts_add(&work->sum.counts, &row.counts);
        return true;
    }
    if (!write_sum(work, err))
        return false;
    work->sum = row;
    work->key.length = 0;
    buffer_append(&work->key, record.key.data, record.key.length);
    return true;
}

bool stats_update(job *current, void *context, struct error *err)
{
    const struct stats_request *request = context;
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(request->stats->time_zone);
    g_autoptr(stats_store) store = store_open(request->stats->file, false, err);
    g_autoptr(sorter) additions = store != NULL ? sorter_open(job_new_file(current, FILE_ADDITIONS), err) : NULL;
    g_autoptr(sorter) cycles = additions != NULL ? sorter_open(job_new_file(current, FILE_CYCLES), err) : NULL;
    struct update work = {.zone = zone, .next = stats_next_state(current), .store = store, .out = additions};
    if (cycles == NULL || !stats_visit_file(current, FILE_DETAIL, spread_hour, &work, err) ||
        !sorter_finish(additions, err))
        return false;
    work.out = cycles;
    bool summed = stats_visit_file(current, FILE_ADDITIONS, sum_addition, &work, err) && write_sum(&work, err);
    buffer_free(&work.key);
    return summed && sorter_finish(cycles, err);
}

static bool put_row(void *store, struct sorted_record record, struct error *err)
{
    struct cycle_row row;
    memcpy(&row, record.payload.data, sizeof row);
    return store_put_row(store, &row, err);
}

static bool put_carried(void *store, struct sorted_record event, struct error *err)
{
    return store_put_carried(store, event, err);
}

static bool put_exception(void *store, struct sorted_record exception, struct error *err)
{
    return store_put_exception(store, exception.key, err);
}

static bool put_everything(job *current, stats_store *store, const struct stats_settings *settings, struct error *err)
{
    const json_t *gaps = json_object_get(job_state(current), "gaps");
    bool put = stats_visit_file(current, FILE_CYCLES, put_row, store, err) && store_drop_carried(store, err) &&
               stats_visit_file(current, FILE_CARRIED, put_carried, store, err) &&
               stats_visit_file(current, FILE_NEW_EXCEPTIONS, put_exception, store, err);
    for (size_t i = 0; put && i < json_array_size(gaps); i++)
        put = store_put_gap(store, json_array_get(gaps, i), err);
    for (enum cycle_kind kind = 0; put && kind < CYCLE_KINDS; kind++)
        put = store_age(store, kind, settings->keep[kind], err);
    return put && store_commit(store, stats_next_state(current), err);
}

static bool cut_over(job *current, const struct stats_settings *settings, struct error *err)
{
    g_autoptr(stats_store) store = store_open(settings->file, true, err);
    if (store == NULL)
        return false;
    const char *last_job = json_member_text(store_state(store), "job");
    if (strcmp(last_job, job_id(current)) == 0)
        return true;
    if (strcmp(last_job, json_member_text(job_state(current), "base")) == 0)
        return put_everything(current, store, settings, err);
    error_set(err, ERROR_FAILED, "another run has changed \"%s\" since this one read it", settings->file);
    return error_set_hint(err, "Nothing was counted twice. Run the command again, which reads it anew.");
}

bool stats_cut_over(job *current, void *context, struct error *err)
{
    const struct stats_settings *settings = ((const struct stats_request *)context)->stats;
    if (cut_over(current, settings, err) && report_write(settings, err))
        return true;
    if (err->kind == ERROR_OUTAGE)
        error_set_hint(err, "See that its disk has room and that no other program holds it locked.");
    return false;
}
