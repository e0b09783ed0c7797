#include "jobs/unload/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/framing.h"
#include "jobs/disk.h"

#define WRITE_BYTES ((size_t)256 * 1024)

struct record_output {
    struct output_form form;
    const char *path;
    char *draft; /* NULL once it has the name. It is always the same, so that a run removes what a killed one left */
    int descriptor;
    struct buffer pending;
    size_t block_start; /* in `pending`, of the open block; at its end if none is */
};

static bool fail(const record_output *file, struct error *err)
{
    return error_set(err, ERROR_FAILED, "could not write \"%s\": %s", file->path, g_strerror(errno));
}

record_output *record_output_open(const char *path, struct output_form form, struct error *err)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        error_set(err, ERROR_CONFIG, "\"%s\" is not a plain file", path);
        return NULL;
    }
    g_autofree char *draft = g_strconcat(path, ".unfinished", NULL);
    g_autoptr(record_output) file = g_new(record_output, 1);
    *file = (record_output){form, path, .descriptor = open(draft, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)};
    if (file->descriptor >= 0 && flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        error_set(err, ERROR_FAILED, "another unload is writing \"%s\"", path);
        return NULL;
    }
    if (file->descriptor >= 0)
        file->draft = g_steal_pointer(&draft);
    if (file->descriptor >= 0 && ftruncate(file->descriptor, 0) == 0 &&
        (!exists || fchmod(file->descriptor, old.st_mode & 0777) == 0))
        return g_steal_pointer(&file);
    fail(file, err);
    return NULL;
}

void record_output_free(record_output *file)
{
    if (file == NULL)
        return;
    if (file->draft != NULL)
        unlink(file->draft);
    if (file->descriptor >= 0)
        close(file->descriptor);
    buffer_free(&file->pending);
    g_free(file->draft);
    g_free(file);
}

/* Ends the open block, and writes what is pending if there are at least `least` bytes. */
static bool drain(record_output *file, size_t least, struct error *err)
{
    struct buffer *pending = &file->pending;
    if (file->form.format == RECFM_VB && pending->length > file->block_start)
        descriptor_write(pending->data + file->block_start, pending->length - file->block_start);
    if (pending->length >= least) {
        for (ssize_t done = 0, count; (size_t)done < pending->length; done += count) {
            count = TEMP_FAILURE_RETRY(write(file->descriptor, pending->data + done, pending->length - (size_t)done));
            if (count < 0)
                return fail(file, err);
        }
        pending->length = 0;
    }
    file->block_start = pending->length;
    return true;
}

static bool check_length(const struct output_form *form, size_t length, struct error *err)
{
    if (form->format == RECFM_F && length != form->record_length) {
        error_set(err, ERROR_DATA, "a record has %zu bytes, but record format F needs %zu in each", length,
                  form->record_length);
        return error_set_hint(err, "Give --recfm V or --recfm VB.");
    }
    size_t most =
        form->format == RECFM_VB ? form->block_size - 2 * DESCRIPTOR_LENGTH : LONGEST_BLOCK - DESCRIPTOR_LENGTH;
    if ((form->format != RECFM_V && form->format != RECFM_VB) || length <= most)
        return true;
    error_set(err, ERROR_DATA, "a record has %zu bytes, but the record format holds at most %zu", length, most);
    return form->format == RECFM_VB && error_set_hint(err, "Give a larger --blksize.");
}

bool record_output_put(record_output *file, struct bytes record, struct error *err)
{
    struct buffer *pending = &file->pending;
    bool is_blocked = file->form.format == RECFM_VB;
    bool fits =
        is_blocked && pending->length - file->block_start + DESCRIPTOR_LENGTH + record.length <= file->form.block_size;
    if (!check_length(&file->form, record.length, err) || (!fits && !drain(file, WRITE_BYTES, err)))
        return false;
    if (is_blocked && pending->length == file->block_start)
        buffer_extend(pending, DESCRIPTOR_LENGTH);
    if (is_blocked || file->form.format == RECFM_V)
        descriptor_write(buffer_extend(pending, DESCRIPTOR_LENGTH), DESCRIPTOR_LENGTH + record.length);
    buffer_append(pending, record.data, record.length);
    return true;
}

bool record_output_finish(record_output *file, struct error *err)
{
    if (!drain(file, 0, err))
        return false;
    if (fsync(file->descriptor) != 0 || rename(file->draft, file->path) != 0)
        return fail(file, err);
    g_clear_pointer(&file->draft, g_free);
    g_autofree char *folder = g_path_get_dirname(file->path);
    return disk_sync(folder, err);
}
