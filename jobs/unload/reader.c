#include "jobs/unload/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "jobs/unload/addresses.h"
#include "jobs/unload/hd.h"
#include "schema/mapping_layout.h"

struct unload_reader {
    const struct unload_subject *subject;
    const struct unload_file *file;
    record_file *records;
    int64_t size;
    char *base_name;
    struct bytes shown_name, source;
    hd_walk *walk;           /* IMS */
    address_file *addresses; /* may be NULL */
    uint8_t address[8];
    GPtrArray *filters; /* for a loose subject: a decoder for each mapping */
    GArray *values;
    struct buffer redacted, order;
};

static bool add_input(const char *path, GPtrArray *inputs, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_set(err, errno == ENOENT ? ERROR_CONFIG : ERROR_FAILED, "could not open \"%s\": %s", path,
                         g_strerror(errno));
    g_ptr_array_add(inputs, (gpointer)path);
    if (S_ISREG(status.st_mode) && strcmp(path, "-") != 0)
        return true;
    error_set(err, ERROR_CONFIG, "\"%s\" is not a plain file", path);
    return error_set_hint(err, "An unload is read more than once, so save it first.");
}

json_t *unload_job_run(const struct job_settings *jobs, struct job_plan work, const struct unload_subject *subject,
                       const struct unload_file *files, size_t file_count, struct error *err)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    for (const struct unload_file *file = files; file < files + file_count; file++) {
        if (!add_input(file->path, inputs, err) ||
            (file->address_path != NULL && !add_input(file->address_path, inputs, err)))
            return NULL;
    }
    g_ptr_array_add(inputs, NULL);
    work.pipeline = subject->settings->pipeline;
    work.subject = subject_mapping(subject, 0)->name;
    work.inputs = (const char *const *)inputs->pdata;
    return job_run(jobs, &work, err);
}

static bool open_filters(unload_reader *reader, struct error *err)
{
    for (size_t i = 0; reader->subject->loose && i < reader->subject->mapping_count; i++) {
        const struct mapping *mapping = subject_mapping(reader->subject, i);
        g_array_set_size(reader->values, MAX(reader->values->len, (guint)mapping->column_count));
        g_ptr_array_add(reader->filters, mapping_decoder_new(mapping, err));
        if (reader->filters->pdata[i] == NULL)
            return false;
    }
    return true;
}

static struct record_file_options framing_of(const struct unload_subject *subject)
{
    struct record_file_options options = {.format = subject->format};
    if (subject_is_ims(subject))
        return options;
    size_t prefix = subject->addresses == ADDRESS_FROM_PREFIX ? (size_t)subject->key.length : 0;
    options.record_length = prefix + mapping_record_length(subject->named);
    options.plan = prefix == 0 || subject->format == RECFM_UNFRAMED ? mapping_row_plan(subject->named) : NULL;
    options.codepage = mapping_codepage(subject->named);
    return options;
}

unload_reader *unload_open(const struct unload_subject *subject, const struct unload_file *file, struct error *err)
{
    g_autoptr(unload_reader) reader = g_new0(unload_reader, 1);
    reader->subject = subject;
    reader->file = file;
    reader->base_name = g_filename_display_basename(file->path);
    reader->shown_name = bytes_of_text(reader->base_name);
    reader->source = bytes_of_text(subject->named->source);
    reader->walk = subject_is_ims(subject) ? hd_walk_new(subject->settings->mappings, subject->settings->mapping_count,
                                                         subject->named, subject->time)
                                           : NULL;
    reader->filters = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_decoder_free);
    reader->values = g_array_new(FALSE, FALSE, sizeof(struct value));
    struct stat status;
    reader->size = stat(file->path, &status) == 0 ? status.st_size : 0;
    if (file->address_path != NULL && (reader->addresses = address_file_open(file->address_path, err)) == NULL)
        return NULL;
    struct record_file_options options = framing_of(subject);
    options.hides_bytes = subject->redacting->len > 0;
    reader->records = record_file_open(file->path, &options, err);
    return reader->records != NULL && open_filters(reader, err) ? g_steal_pointer(&reader) : NULL;
}

void unload_close(unload_reader *reader)
{
    if (reader == NULL)
        return;
    record_file_free(reader->records);
    hd_walk_free(reader->walk);
    address_file_close(reader->addresses);
    g_ptr_array_unref(reader->filters);
    g_array_unref(reader->values);
    buffer_free(&reader->redacted);
    buffer_free(&reader->order);
    g_free(reader->base_name);
    g_free(reader);
}

int64_t unload_size(const unload_reader *reader)
{
    return reader->size;
}

static bool take_segment(unload_reader *reader, struct bytes raw, struct unload_record *record, struct error *err)
{
    struct hd_segment segment;
    if (!hd_walk_take(reader->walk, raw, &segment, err))
        return false;
    if (segment.source.data == NULL)
        return true;
    record->change.source = segment.source;
    record->change.key = segment.key;
    record->change.root_length = segment.root_length;
    record->change.after = subject_redact(reader->subject, segment.source, segment.data, false, &reader->redacted);
    record->order = segment.path;
    if (segment.is_unique)
        return true;
    reader->order.length = 0;
    buffer_append(&reader->order, segment.path.data, segment.path.length);
    write_be64(buffer_extend(&reader->order, 8), XXH3_64bits(record->change.after.data, record->change.after.length));
    record->order = buffer_bytes(&reader->order);
    record->standing = RECORD_TWIN;
    return true;
}

static bool take_address(unload_reader *reader, struct bytes *raw, struct bytes *key, struct error *err)
{
    size_t length = (size_t)reader->subject->key.length;
    if (reader->subject->addresses == ADDRESS_FROM_PREFIX) {
        if (raw->length < length)
            return error_set(err, ERROR_DATA, "the record is too short to start with an address of %zu bytes", length);
        *key = (struct bytes){raw->data, length};
        *raw = (struct bytes){raw->data + length, raw->length - length};
        return true;
    }
    uint64_t address = record_file_number(reader->records);
    if (reader->addresses != NULL && !address_file_next(reader->addresses, &address, err))
        return false;
    if (length < sizeof address && address > UINT32_MAX) {
        error_set(err, ERROR_DATA, "address %" PRIu64 " does not fit in %zu bytes", address, length);
        return error_set_hint(err, "For an extended ESDS, give --address-bytes 8.");
    }
    if (address == 0 && reader->subject->key.organization == ORGANIZATION_RRDS)
        return error_set(err, ERROR_DATA, "the record's RRN is 0, but RRNs count from 1");
    write_be64(reader->address, address);
    *key = (struct bytes){reader->address + sizeof address - length, length};
    return true;
}

static bool is_wanted(const unload_reader *reader, const struct change *change)
{
    struct source_record record = {change->key, change->key_start, change->after};
    struct error ignored;
    for (guint i = 0; i < reader->filters->len; i++) {
        mapping_decoder_set_variable(reader->filters->pdata[i], change->variable);
        if (mapping_decode_key(reader->filters->pdata[i], &record, &g_array_index(reader->values, struct value, 0),
                               &ignored) != DECODE_FILTERED)
            return true;
    }
    return false;
}

static bool take_record(unload_reader *reader, struct bytes raw, struct unload_record *record, struct error *err)
{
    const struct key_shape *shape = &reader->subject->key;
    struct change *change = &record->change;
    if (reader->subject->addresses != ADDRESS_NONE && !take_address(reader, &raw, &change->key, err))
        return false;
    change->source = reader->source;
    change->variable = reader->subject->format != RECFM_F;
    change->after = subject_redact(reader->subject, change->source, raw, false, &reader->redacted);
    if (reader->subject->addresses == ADDRESS_NONE) {
        size_t start = MIN((size_t)shape->start, raw.length);
        change->key = (struct bytes){change->after.data + start, MIN((size_t)shape->length, raw.length - start)};
    }
    change->root_length = (int32_t)change->key.length;
    record->order = change->key;
    if (reader->subject->loose && !is_wanted(reader, change))
        record->standing = RECORD_UNWANTED;
    else if (change->key.length < (size_t)shape->length)
        record->standing = RECORD_CUT;
    return true;
}

static bool check_end(const unload_reader *reader, struct error *err)
{
    int64_t count = (int64_t)record_file_number(reader->records);
    int64_t segments = reader->walk != NULL ? count - 2 : count;
    if (reader->walk != NULL && !hd_walk_end(reader->walk, err))
        return error_add_context(err, "after record %" PRId64 ", at offset %" PRId64 " of \"%s\"", count, reader->size,
                                 reader->file->path);
    if (reader->file->records != ANY_COUNT && reader->file->records != segments) {
        error_set(err, ERROR_DATA, "\"%s\" has %" PRId64 " records, not %" PRId64, reader->file->path, segments,
                  reader->file->records);
        return error_set_hint(err, "Check that the file is whole, and its record length.");
    }
    return reader->addresses == NULL || address_file_end(reader->addresses, err);
}

bool unload_next(unload_reader *reader, struct unload_record *record, struct error *err)
{
    const struct key_shape *shape = &reader->subject->key;
    *record = (struct unload_record){.change = {.organization = shape->organization, .key_start = shape->start}};
    while (record->change.after.data == NULL) {
        struct bytes raw;
        if (!record_file_next(reader->records, &raw, err))
            return false;
        if (raw.data == NULL)
            return check_end(reader, err);
        if (!(reader->walk != NULL ? take_segment : take_record)(reader, raw, record, err))
            return record_file_explain(reader->records, err);
    }
    record->position = (struct position){.record = (int64_t)record_file_number(reader->records),
                                         .file = reader->shown_name,
                                         .offset = (int64_t)record_file_offset(reader->records)};
    return true;
}
