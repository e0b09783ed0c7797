#include "capture/log/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"

#define MOST_IN_MEMORY ((size_t)256 * 1024)

static bool open_file(struct spool *spool)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "ironwake-XXXXXX", NULL);
    spool->file = mkostemp(path, O_CLOEXEC);
    spool->has_file = spool->file >= 0;
    return spool->has_file && unlink(path) == 0;
}

static bool store_tail(struct spool *spool)
{
    if (!spool->has_file && !open_file(spool))
        return false;
    for (size_t done = 0; done < spool->tail.length;) {
        ssize_t written =
            pwrite(spool->file, spool->tail.data + done, spool->tail.length - done, (off_t)(spool->stored + done));
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    spool->stored += spool->tail.length;
    spool->tail.length = 0;
    return true;
}

void spool_append(struct spool *spool, const void *data, size_t length)
{
    buffer_append(&spool->tail, data, length);
    if (spool->tail.length < MOST_IN_MEMORY || spool->cannot_store || store_tail(spool))
        return;
    spool->cannot_store = true;
    log_warning("could not write a temporary file in %s: %s; a large unit of work will take more memory",
                g_get_tmp_dir(), g_strerror(errno));
}

void spool_read(const struct spool *spool, size_t at, void *out, size_t length)
{
    size_t from_file = at < spool->stored ? MIN(length, spool->stored - at) : 0;
    /* To end a process at any moment is safe, and its successor reads the logs again. */
    if (from_file > 0 && pread(spool->file, out, from_file, (off_t)at) != (ssize_t)from_file) {
        struct error err;
        error_set(&err, ERROR_FAILED, "could not read back a temporary file in %s", g_get_tmp_dir());
        log_error(&err);
        _exit(1);
    }
    if (length > from_file)
        memcpy((uint8_t *)out + from_file, spool->tail.data + (at + from_file - spool->stored), length - from_file);
}

void spool_cut(struct spool *spool, size_t length)
{
    spool->stored = MIN(spool->stored, length);
    spool->tail.length = length - spool->stored;
    if (length > 0)
        return;
    if (spool->has_file)
        close(spool->file);
    *spool = (struct spool){.tail = spool->tail};
}

void spool_free(struct spool *spool)
{
    spool_cut(spool, 0);
    buffer_free(&spool->tail);
}
