#include "jobs/stats/stats.h"

#include <inttypes.h>

#include "base/log.h"
#include "jobs/stats/phases.h"
#include "jobs/stats/report.h"

bool stats_visit_file(job *current, const char *name, sorted_visitor visit, void *context, struct error *err)
{
    g_autoptr(sorted_reader) reader = sorted_open(job_file(current, name), err);
    if (reader == NULL)
        return false;
    struct sorted_record record;
    enum sorted_step step;
    for (int64_t done = 1; (step = sorted_read(reader, &record, err)) == SORTED_RECORD; done++) {
        if (!visit(context, record, err) || !job_progress(current, done, sorted_count(reader), err))
            return false;
    }
    return step == SORTED_END;
}

/* What was read continues from the statistics file as it was then. A file that cannot be read now fails a later phase.
 */
static bool base_still_holds(job *current, void *context)
{
    const struct stats_request *request = context;
    struct error ignored;
    g_autoptr(stats_store) store = store_open(request->stats->file, false, &ignored);
    const char *last_job = store != NULL ? json_member_text(store_state(store), "job") : NULL;
    return last_job == NULL || strcmp(last_job, json_member_text(job_state(current), "base")) == 0 ||
           strcmp(last_job, job_id(current)) == 0;
}

static json_t *path_to_json(const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    return json_of_text(bytes_of_text(absolute));
}

static json_t *settings_of(const struct stats_request *request)
{
    json_t *mappings = json_object();
    for (size_t i = 0; i < request->mapping_count; i++)
        json_object_set_new(mappings, request->mappings[i]->name, json_string(request->mappings[i]->source));
    const char *address = request->queue->address;
    return json_pack("{so so ss so}", "queue",
                     request->queue->kind == QUEUE_LOCAL ? path_to_json(address) : json_string(address), "stats.file",
                     path_to_json(request->stats->file), "stats.time_zone", request->stats->time_zone, "mappings",
                     mappings);
}

static void tell_result(const json_t *state, const struct stats_settings *settings)
{
    size_t index;
    const json_t *gap, *next = json_object_get(state, "next");
    json_array_foreach (json_object_get(state, "gaps"), index, gap)
        log_warning("retention took offsets %" PRId64 " to %" PRId64 " of topic \"%s\" partition %" PRId64
                    " before they were counted, so the statistics lack them\n"
                    "  hint: Run \"ironwake stats\" more often than the topic's retention.",
                    json_member_integer(gap, "first"), json_member_integer(gap, "last"), json_member_text(gap, "topic"),
                    json_member_integer(gap, "partition"));
    if (json_is_true(json_object_get(state, "made_cycle")))
        log_info("stats: counted %" PRId64 " message(s) into DETAIL cycle %" PRId64,
                 json_member_integer(state, "messages"), json_member_integer(next, "cycle"));
    else
        log_info("stats: nothing new to count");
    if (json_member_integer(next, "open_units") > 0)
        log_info("stats: %" PRId64 " unit(s) are open or in doubt, and will be counted when they end",
                 json_member_integer(next, "open_units"));
    log_info("stats: wrote \"%s\" and \"%s\"", settings->file, settings->report);
}

bool stats_run(const struct stats_request *request, struct error *err)
{
    static const struct phase phases[] = {{"read", stats_read, base_still_holds},
                                          {"summarise", stats_summarise, NULL},
                                          {"update", stats_update, NULL},
                                          {"cutover", stats_cut_over, NULL}};
    g_autoptr(json_t) settings = settings_of(request);
    struct job_plan plan = {.pipeline = request->pipeline,
                            .kind = "stats",
                            .settings = settings,
                            .phases = phases,
                            .phase_count = G_N_ELEMENTS(phases),
                            .context = (void *)request};
    g_autoptr(json_t) state = report_check_path(request->stats, err) ? job_run(request->jobs, &plan, err) : NULL;
    if (state != NULL)
        tell_result(state, request->stats);
    return state != NULL;
}
