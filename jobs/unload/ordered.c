#include "jobs/unload/ordered.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/log.h"

/* What the records so far add up to. */
typedef struct audit {
    const struct ordered_input *input;
    int64_t count;
    uint64_t digest;
    bool disordered;
    struct buffer last_order;
    struct position last; /* `record` is 0 before the first */
} audit;

static void audit_clear(struct audit *seen)
{
    buffer_free(&seen->last_order);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(audit, audit_clear)

static bool refuse_duplicate(const struct audit *seen, const struct unload_record *record, struct error *err)
{
    const struct unload_subject *subject = seen->input->subject;
    g_autofree char *key = bytes_to_hex(record->change.key, 64);
    error_set(err, ERROR_DATA,
              "duplicate key X'%s' in \"%s\": record %" PRId64 " at offset %" PRId64 " has the key of record %" PRId64
              " at offset %" PRId64,
              key, seen->input->file->path, record->position.record, record->position.offset, seen->last.record,
              seen->last.offset);
    if (subject->key.organization != ORGANIZATION_KSDS)
        return error_set_hint(err, "Check that the file holds one unload, once.");
    return error_set_hint(
        err,
        "Check that the file holds one unload, once, and its record length. The key was taken to be %d "
        "bytes at offset %d; if the data set has another, give --keys LENGTH,OFFSET.",
        subject->key.length, subject->key.start);
}

static bool audit_add(struct audit *seen, const struct unload_record *record, struct error *err)
{
    bool merges = seen->input->for_merging;
    seen->count++;
    if (merges && record->standing == RECORD_CUT)
        return error_set(
            err, ERROR_DATA,
            "record %" PRId64 " of \"%s\", at offset %" PRId64 ", has %zu bytes and ends before its key does",
            record->position.record, seen->input->file->path, record->position.offset, record->change.after.length);
    if (record->standing != RECORD_KEYED && !(merges && record->standing == RECORD_TWIN))
        return true;
    if (merges)
        seen->digest += XXH3_64bits_withSeed(record->change.after.data, record->change.after.length,
                                             XXH3_64bits(record->order.data, record->order.length));
    int order = seen->last.record > 0 ? sorter_compare(record->order, buffer_bytes(&seen->last_order)) : 1;
    if (order == 0 && record->standing == RECORD_KEYED)
        return refuse_duplicate(seen, record, err);
    seen->disordered |= order < 0;
    seen->last_order.length = 0;
    buffer_append(&seen->last_order, record->order.data, record->order.length);
    seen->last = record->position;
    return true;
}

static json_t *findings(job *current, const struct ordered_input *input)
{
    return json_object_get(job_state(current), input->name);
}

int64_t ordered_count(job *current, const struct ordered_input *input)
{
    return json_member_integer(findings(current, input), "records");
}

uint64_t ordered_digest(job *current, const struct ordered_input *input)
{
    return (uint64_t)json_member_integer(findings(current, input), "digest");
}

static bool needs_sort(job *current, const struct ordered_input *input)
{
    return json_is_true(json_object_get(findings(current, input), "disordered"));
}

bool ordered_check(job *current, const struct ordered_input *input, struct error *err)
{
    g_autoptr(unload_reader) reader = unload_open(input->subject, input->file, err);
    g_auto(audit) seen = {.input = input};
    for (struct unload_record record; reader != NULL && unload_next(reader, &record, err);) {
        if (record.change.after.data == NULL) {
            json_object_set_new(job_state(current), input->name,
                                json_pack("{sI sI sb}", "records", (json_int_t)seen.count, "digest",
                                          (json_int_t)seen.digest, "disordered", seen.disordered));
            if (seen.count == 0 && input->file->records != 0)
                log_warning("\"%s\" has no records", input->file->path);
            return true;
        }
        if (!audit_add(&seen, &record, err) || !job_progress(current, record.position.offset, unload_size(reader), err))
            break;
    }
    return false;
}

/* A record in the work file is its standing, and then a change message. */
static bool write_sorted(job *current, const struct ordered_input *input, struct error *err)
{
    g_autoptr(unload_reader) reader = unload_open(input->subject, input->file, err);
    g_autoptr(sorter) sort = reader != NULL ? sorter_open(job_new_file(current, input->name), err) : NULL;
    g_auto(buffer) payload = {0};
    for (struct unload_record record; sort != NULL && unload_next(reader, &record, err);) {
        if (record.change.after.data == NULL)
            return sorter_finish(sort, err);
        payload.length = 0;
        *buffer_extend(&payload, 1) = (uint8_t)record.standing;
        record.change.ordinal = record.position.record;
        message_encode(&(struct message){.kind = MESSAGE_CHANGE, .position = record.position, .change = record.change},
                       &payload);
        if (!sorter_add(sort, record.order, buffer_bytes(&payload), err) ||
            !job_progress(current, record.position.offset, 2 * unload_size(reader), err))
            break;
    }
    return false;
}

bool ordered_sort(job *current, const struct ordered_input *input, struct error *err)
{
    if (!needs_sort(current, input))
        return true;
    g_autoptr(ordered_reader) reader = write_sorted(current, input, err) ? ordered_open(current, input, err) : NULL;
    int64_t count = ordered_count(current, input);
    struct unload_record record;
    for (int64_t done = count;
         reader != NULL && ordered_next(reader, &record, err) && job_progress(current, done, 2 * count, err); done++) {
        if (record.change.after.data == NULL)
            return true;
    }
    return false;
}

struct ordered_reader {
    job *current;
    unload_reader *plain; /* one of these two */
    sorted_reader *sorted;
    struct audit seen;
};

ordered_reader *ordered_open(job *current, const struct ordered_input *input, struct error *err)
{
    g_autoptr(ordered_reader) reader = g_new0(ordered_reader, 1);
    reader->current = current;
    reader->seen.input = input;
    if (needs_sort(current, input))
        reader->sorted = sorted_open(job_file(current, input->name), err);
    else
        reader->plain = unload_open(input->subject, input->file, err);
    return reader->sorted != NULL || reader->plain != NULL ? g_steal_pointer(&reader) : NULL;
}

void ordered_close(ordered_reader *reader)
{
    if (reader == NULL)
        return;
    unload_close(reader->plain);
    sorted_close(reader->sorted);
    audit_clear(&reader->seen);
    g_free(reader);
}

static bool next_sorted(sorted_reader *sorted, struct unload_record *record, struct error *err)
{
    struct sorted_record stored;
    struct message message;
    enum sorted_step step = sorted_read(sorted, &stored, err);
    record->change.after = (struct bytes){0};
    if (step != SORTED_RECORD)
        return step == SORTED_END;
    if (!message_decode((struct bytes){stored.payload.data + 1, stored.payload.length - 1}, &message, err))
        return false;
    *record =
        (struct unload_record){message.change, message.position, stored.key, (enum standing)stored.payload.data[0]};
    return true;
}

bool ordered_next(ordered_reader *reader, struct unload_record *record, struct error *err)
{
    struct audit *seen = &reader->seen;
    if (reader->plain != NULL ? !unload_next(reader->plain, record, err) : !next_sorted(reader->sorted, record, err))
        return false;
    if (record->change.after.data != NULL)
        return audit_add(seen, record, err);
    if (!seen->disordered && seen->count == ordered_count(reader->current, seen->input) &&
        seen->digest == ordered_digest(reader->current, seen->input))
        return true;
    error_set(err, ERROR_FAILED, "\"%s\" changed after it was checked", seen->input->file->path);
    return error_set_hint(err, "Wait until it is whole, and run the command again.");
}
