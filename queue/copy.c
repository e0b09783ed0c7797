#include "queue/copy.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/shutdown.h"
#include "queue/backend.h"

#define READS_BETWEEN_LOOKS 256

typedef struct copy {
    const struct copy_request *request;
    struct copy_result *result;
    queue *source, *destination;
    queue_writer *writer; /* NULL in a dry run */
    int to_partitions;
    struct offsets *held, *wanted; /* per partition of the source */
    struct copy_place next;        /* all before it has been written or left out */
    bool in_doubt;                 /* a write failed, and its record may be stored all the same */
    int64_t total, began, shown_at;
} copy;

static void copy_clear(struct copy *job)
{
    log_progress_end("copyq");
    queue_writer_close(job->writer);
    queue_close(job->destination);
    queue_close(job->source);
    g_free(job->held);
    g_free(job->wanted);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(copy, copy_clear)

static struct offsets choose_offsets(const struct copy_request *request, int partition, struct offsets held)
{
    if ((request->partition != EVERY_PARTITION && partition != request->partition) ||
        partition < request->resume_at.partition)
        return (struct offsets){held.end, held.end};
    int64_t first =
        MAX(request->offsets.first, partition == request->resume_at.partition ? request->resume_at.offset : 0);
    if (first > 0 && first < held.first)
        log_warning("offsets %" PRId64 " to %" PRId64 " of topic \"%s\" partition %d are no longer held", first,
                    held.first - 1, request->from->topic, partition);
    first = CLAMP(first, held.first, held.end);
    return (struct offsets){first, CLAMP(request->offsets.end, first, held.end)};
}

static bool survey_source(struct copy *job, struct error *err)
{
    const struct copy_request *request = job->request;
    const struct copy_end *from = request->from;
    job->source = copy_end_open(from, false, &job->result->partitions, err);
    int count = job->result->partitions;
    if (job->source == NULL)
        return false;
    if (count == 0) {
        bool no_file = from->settings.kind == QUEUE_LOCAL && access(from->settings.address, F_OK) != 0;
        error_set(err, ERROR_FAILED, "there is no topic \"%s\" in %s%s", from->topic, from->settings.address,
                  no_file ? ": the file does not exist" : "");
        return error_set_hint(err, "Check the name. A pipeline's topics are NAME.cdc, NAME.uow and, from its first "
                                   "exception on, NAME.exceptions.");
    }
    int highest = MAX(request->partition, request->resume_at.partition);
    if (highest >= count)
        return error_set(err, ERROR_CONFIG, "topic \"%s\" has no partition %d: its partitions are 0 to %d", from->topic,
                         highest, count - 1);
    job->held = g_new(struct offsets, count);
    job->wanted = g_new(struct offsets, count);
    for (int i = 0; i < count; i++) {
        if (!queue_offsets(job->source, from->topic, i, &job->held[i], err))
            return false;
        job->wanted[i] = choose_offsets(request, i, job->held[i]);
        job->total += job->wanted[i].end - job->wanted[i].first;
    }
    return true;
}

/* Sees through another path to the file, and another address of the cluster. */
static bool is_one_topic(const struct copy *job)
{
    const struct copy_end *from = job->request->from, *to = job->request->to;
    if (from->settings.kind != to->settings.kind || strcmp(from->topic, to->topic) != 0)
        return false;
    if (from->settings.kind == QUEUE_LOCAL) {
        struct stat a, b;
        return stat(from->settings.address, &a) == 0 && stat(to->settings.address, &b) == 0 && a.st_dev == b.st_dev &&
               a.st_ino == b.st_ino;
    }
    g_autofree char *a = kafka_cluster_id(job->source);
    g_autofree char *b = kafka_cluster_id(job->destination);
    return a != NULL && b != NULL ? strcmp(a, b) == 0 : strcmp(from->settings.address, to->settings.address) == 0;
}

static bool check_partitions(const struct copy *job, struct error *err)
{
    const struct copy_request *request = job->request;
    const char *topic = request->to->topic;
    int has = job->to_partitions, source = job->result->partitions;
    if (request->to_partitions != 0 && request->to_partitions != has)
        return error_set(err, ERROR_CONFIG, "topic \"%s\" has %d partition(s), not the %d of --to-partitions", topic,
                         has, request->to_partitions);
    if (request->to_partitions == 0 &&
        has < (request->partition != EVERY_PARTITION ? request->partition + 1 : source)) {
        error_set(err, ERROR_CONFIG, "topic \"%s\" has too few partitions: %d, where \"%s\" has %d", topic, has,
                  request->from->topic, source);
        return error_set_hint(err, "Copy to a topic with %d, or add --to-partitions %d to fold them together.", source,
                              has);
    }
    if (source % has != 0)
        log_warning("topic \"%s\" has %d partitions and \"%s\" has %d: a message may not land in the one where other "
                    "writers put its key",
                    topic, has, request->from->topic, source);
    return true;
}

static bool prepare_destination(struct copy *job, struct error *err)
{
    const struct copy_request *request = job->request;
    const struct copy_end *to = request->to;
    job->destination = copy_end_open(to, !request->dry_run, &job->to_partitions, err);
    if (job->destination == NULL)
        return false;
    if (is_one_topic(job)) {
        error_set(err, ERROR_CONFIG, "%s and %s are the same topic", request->from->url, to->url);
        return error_set_hint(err, "Copy to another topic, or to another queue.");
    }
    job->result->creates = job->to_partitions == 0;
    if (job->result->creates)
        job->to_partitions = request->to_partitions != 0 ? request->to_partitions : job->result->partitions;
    if (!check_partitions(job, err))
        return false;
    if (request->dry_run)
        return true;
    enum retention retention = g_str_has_suffix(to->topic, ".exceptions") ? RETAIN_FOREVER : RETAIN_A_WEEK;
    if (!queue_ensure_topic(job->destination, to->topic, job->to_partitions, retention, err))
        return false;
    job->writer = queue_writer_open(job->destination, to->topic, job->to_partitions, err);
    if (job->writer == NULL && err->kind == ERROR_CONFIG)
        return error_set_hint(err, "Correct them in --to-config or --to-set.");
    return job->writer != NULL;
}

/* A terminal gets a line that is redrawn, and a log file a line now and then. */
static void show_progress(struct copy *job)
{
    int64_t now = g_get_monotonic_time();
    if (now - job->shown_at < SECOND / 5 || (now - job->shown_at < 10 * SECOND && !isatty(STDERR_FILENO)))
        return;
    job->shown_at = now;
    const struct copy_result *result = job->result;
    g_autofree char *text = g_strdup_printf(
        "read %" PRId64 " of %" PRId64 " (%" PRId64 "%%), %" PRId64 " a second; took %" PRId64, result->read,
        job->total, 100 * result->read / job->total, result->read * SECOND / (now - job->began), result->copied);
    if (isatty(STDERR_FILENO))
        log_progress("copyq", "%s", text);
    else
        log_info("%s", text);
}

static bool copy_record(struct copy *job, struct copy_filter *filter, struct queue_record *record, struct error *err)
{
    struct bytes inner;
    enum copy_verdict verdict = copy_filter_judge(filter, record->value, &inner, err);
    if (record->offset < job->next.offset)
        return true;
    if (verdict == COPY_FAILED)
        return false;
    if (verdict != COPY_LEAVE) {
        if (verdict == COPY_TAKE_INNER)
            *record = (struct queue_record){.value = inner, .offset = record->offset};
        if (job->writer != NULL && !queue_write(job->writer, job->next.partition % job->to_partitions, record, err)) {
            job->in_doubt = err->kind == ERROR_OUTAGE || job->request->to->settings.kind == QUEUE_LOCAL;
            return false;
        }
        job->result->copied++;
        job->result->bytes += (int64_t)(record->key.length + record->value.length);
    }
    job->next.offset = record->offset + 1;
    if (++job->result->read % READS_BETWEEN_LOOKS == 0)
        show_progress(job);
    return true;
}

/* The queue's own hints are for a pipeline's topics and settings. */
static bool fail_to_read(const struct copy *job, struct error *err)
{
    if (job->request->from->settings.kind == QUEUE_KAFKA)
        err->hint[0] = '\0';
    return false;
}

static bool copy_partition(struct copy *job, int partition, struct error *err)
{
    const struct copy_request *request = job->request;
    const char *topic = request->from->topic;
    struct offsets wanted = job->wanted[partition];
    job->next = (struct copy_place){partition, wanted.first};
    if (wanted.first == wanted.end)
        return true;
    /* Whether a marker is wanted depends on its unit's changes, which may lie before the first offset to copy. */
    int64_t start = selection_follows_units(&request->selection) ? job->held[partition].first : wanted.first;
    g_auto(copy_filter) filter = {.selection = &request->selection};
    g_autoptr(queue_reader) reader = queue_reader_open(job->source, topic, partition, start, err);
    if (reader == NULL)
        return fail_to_read(job, err);
    while (!shutdown_requested()) {
        struct queue_record record;
        enum queue_step step = queue_read_until(reader, wanted.end, &record, err);
        if (step != QUEUE_RECORD)
            return step == QUEUE_NOTHING || fail_to_read(job, err);
        if (!copy_record(job, &filter, &record, err))
            return error_add_context(err, "at offset %" PRId64 " of topic \"%s\" partition %d", record.offset, topic,
                                     partition);
    }
    return error_set(err, ERROR_FAILED, "stopped by a signal before the end of topic \"%s\"", topic);
}

static bool report_doubt(const struct copy *job, struct error *err)
{
    return error_add_context(err, "only some of the %" PRId64 " message(s) sent to %s may have been stored",
                             job->result->copied, job->request->to->url);
}

/* What was taken before the failure is kept, so that the copy can go on from there. */
static bool report_stop(struct copy *job, struct error *err)
{
    struct error later;
    if (job->writer == NULL)
        return false;
    if (job->in_doubt || !queue_flush(job->writer, &later))
        return report_doubt(job, err);
    return error_add_context(err, "copied %" PRId64 " message(s); to go on from there, add --resume-at %d:%" PRId64,
                             job->result->copied, job->next.partition, job->next.offset);
}

bool queue_copy(const struct copy_request *request, struct copy_result *result, struct error *err)
{
    int64_t now = g_get_monotonic_time();
    g_auto(copy) job = {.request = request, .result = result, .began = now, .shown_at = now};
    *result = (struct copy_result){0};
    if (!survey_source(&job, err) || !prepare_destination(&job, err))
        return false;
    for (int i = 0; i < result->partitions; i++) {
        if (!copy_partition(&job, i, err))
            return report_stop(&job, err);
    }
    return job.writer == NULL || queue_flush(job.writer, err) || report_doubt(&job, err);
}
