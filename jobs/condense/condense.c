/* The job. How far it has got is kept with the files, so the job's own folder holds only work files. */
#include "jobs/condense/condense.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "jobs/condense/cut.h"
#include "jobs/condense/partition.h"
#include "jobs/disk.h"
#include "queue/condensed/index.h"

static bool check_head(const struct condense_request *request, const json_t *head, struct error *err)
{
    const struct apply_settings *settings = request->settings;
    int partitions = (int)json_member_integer(head, "partitions");
    /* Under a multiple of the count, a key moves only to a later partition, which a rebuild takes later. */
    if (strcmp(json_member_text(head, "pipeline"), settings->pipeline) != 0 ||
        settings->partitions % MAX(partitions, 1) != 0) {
        error_set(err, ERROR_CONFIG, "folder \"%s\" has the files of pipeline \"%s\" with %d partition(s)",
                  request->folder, json_member_text(head, "pipeline"), partitions);
        return error_set_hint(err, "Name another folder.");
    }
    if (json_is_true(json_object_get(head, "net")) == request->net)
        return true;
    error_set(err, ERROR_CONFIG, "folder \"%s\" was begun %s --net", request->folder,
              request->net ? "without" : "with");
    return error_set_hint(err, "%s --net, or name another folder.", request->net ? "Leave out" : "Add");
}

static json_t *new_head(const struct condense_request *request)
{
    g_autofree char *id = g_uuid_string_random();
    return json_pack("{ss ss sb}", "id", id, "pipeline", request->settings->pipeline, "net", request->net);
}

/* Returns each partition's last cut. */
static json_t *open_index(const struct condense_request *request, struct error *err)
{
    g_autoptr(json_t) head =
        index_is_absent(request->folder) ? new_head(request) : index_read_head(request->folder, err);
    if (head == NULL || !check_head(request, head, err))
        return NULL;
    if (json_member_integer(head, "partitions") != request->settings->partitions) {
        json_object_set_new(head, "partitions", json_integer(request->settings->partitions));
        if (!cut_write_index(request->folder, INDEX_HEAD, head, err) || !disk_sync(request->folder, err))
            return NULL;
    }
    return index_read_last_cuts(request->folder, head, err);
}

static bool check_topic(const struct apply_settings *settings, queue *handle, struct error *err)
{
    int count = 0;
    if (!queue_count_partitions(handle, settings->topic, &count, err))
        return false;
    if (count > 0)
        return queue_ensure_topic(handle, settings->topic, settings->partitions, settings->retention, err);
    error_set(err, ERROR_FAILED, "there is no topic \"%s\"", settings->topic);
    return error_set_hint(err, "Run capture first.");
}

static bool condense_partitions(job *current, const struct condense_request *request, queue *handle, struct error *err)
{
    const struct apply_settings *settings = request->settings;
    g_autoptr(json_t) cuts = open_index(request, err);
    if (cuts == NULL)
        return false;
    g_autofree struct offsets *held = g_new(struct offsets, settings->partitions);
    struct condense_share share = {.request = request, .current = current, .queue = handle};
    for (int i = 0; i < settings->partitions; i++) {
        if (!queue_offsets(handle, settings->topic, i, &held[i], err))
            return false;
        share.total += held[i].end - MAX(held[i].first, cut_end(json_array_get(cuts, (size_t)i)));
    }
    for (; share.partition < settings->partitions; share.partition++) {
        share.last = json_array_get(cuts, (size_t)share.partition);
        share.held = held[share.partition];
        if (!condense_partition(&share, err))
            return false;
        share.done += share.held.end - MAX(share.held.first, cut_end(share.last));
    }
    json_object_set_new(job_state(current), "messages_read", json_integer(share.done));
    return true;
}

/* The lock lies with the files, since two jobs need not share a work folder. Returns its descriptor, or -1. */
static int lock_folder(const char *folder, struct error *err)
{
    g_autofree char *index = g_build_filename(folder, INDEX_FOLDER, NULL);
    g_autofree char *path = g_build_filename(index, "lock", NULL);
    int descriptor = g_mkdir_with_parents(index, 0777) == 0 ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return descriptor;
    if (errno == EWOULDBLOCK)
        error_set(err, ERROR_FAILED, "another condense is writing to folder \"%s\"", folder);
    else
        error_set(err, ERROR_FAILED, "could not write to folder \"%s\": %s", folder, g_strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static bool write_files(job *current, void *context, struct error *err)
{
    const struct condense_request *request = context;
    const struct apply_settings *settings = request->settings;
    g_autoptr(queue) handle =
        queue_open(settings->queue, (struct queue_use){.patience = settings->patience, .skips_headers = true}, err);
    int lock = handle != NULL && check_topic(settings, handle, err) ? lock_folder(request->folder, err) : -1;
    if (lock < 0)
        return false;
    bool written = condense_partitions(current, request, handle, err);
    close(lock);
    return written;
}

json_t *condense_run(const struct job_settings *jobs, const struct condense_request *request, struct error *err)
{
    static const struct phase phases[] = {{"write", write_files, NULL}};
    g_autofree char *folder = g_canonicalize_filename(request->folder, NULL);
    g_autofree char *subject = g_utf8_make_valid(folder, -1);
    struct job_plan plan = {.pipeline = request->settings->pipeline,
                            .kind = "condense",
                            .subject = subject,
                            .phases = phases,
                            .phase_count = G_N_ELEMENTS(phases),
                            .context = (void *)request};
    g_autoptr(json_t) state = job_run(jobs, &plan, err);
    json_t *report = state != NULL ? condense_report(request, err) : NULL;
    if (report != NULL)
        json_object_update(report, state);
    return report;
}
