#include "jobs/sorter/blocks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "jobs/disk.h"

enum { WRITE_BACK_EVERY = 8 << 20 };

struct __attribute__((packed)) block_header {
    uint64_t checksum;
    uint32_t length;
};

static bool fail_damaged(const struct block_file *file, int64_t offset, struct error *err)
{
    unlink(file->path);
    error_set(err, ERROR_FAILED, "the work file \"%s\" is damaged at byte %" PRId64, file->path, offset);
    return error_set_hint(err, "It has been deleted. Run the same command again, which writes it anew.");
}

static bool write_parts(struct block_file *file, struct bytes first, struct bytes second, struct error *err)
{
    while (first.length + second.length > 0) {
        struct iovec parts[] = {{(void *)first.data, first.length}, {(void *)second.data, second.length}};
        ssize_t written = writev(file->descriptor, parts, 2);
        if (written < 0)
            return disk_fail("write", file->path, errno, err);
        size_t of_first = MIN((size_t)written, first.length), of_second = (size_t)written - of_first;
        first = (struct bytes){first.data + of_first, first.length - of_first};
        second = (struct bytes){second.data + of_second, second.length - of_second};
        file->length += written;
    }
    return true;
}

static bool read_exactly(const struct block_file *file, void *into, size_t length, int64_t offset, struct error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(file->descriptor, (uint8_t *)into + done, length - done, offset + (int64_t)done);
        if (got <= 0)
            return got < 0 ? disk_fail("read", file->path, errno, err) : fail_damaged(file, offset, err);
        done += (size_t)got;
    }
    return true;
}

bool block_file_create(struct block_file *file, struct work_file named, struct error *err)
{
    *file = (struct block_file){.path = g_strdup(named.path), .durable = named.durable};
    file->descriptor = open(named.path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file->descriptor >= 0 || disk_fail("create", named.path, errno, err);
}

bool block_file_open(struct block_file *file, const char *path, GArray *runs, int64_t *records, struct error *err)
{
    *file = (struct block_file){.path = g_strdup(path)};
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0 || (file->length = lseek(file->descriptor, 0, SEEK_END)) < 0)
        return disk_fail("open", path, errno, err);
    struct run index = {.end = MAX(0, file->length - (int64_t)sizeof index.start)};
    g_auto(buffer) body = {0};
    if (!read_exactly(file, &index.start, sizeof index.start, index.end, err))
        return false;
    if (index.start < 0 || index.start > index.end)
        return fail_damaged(file, index.end, err);
    if (!block_file_read(file, &index, &body, err))
        return false;
    if (index.start != index.end || body.length < sizeof *records)
        return fail_damaged(file, index.end, err);
    memcpy(records, body.data, sizeof *records);
    g_array_append_vals(runs, body.data + sizeof *records, (guint)(body.length / sizeof(struct run)));
    return true;
}

void block_file_close(struct block_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    g_free(file->path);
}

bool block_file_append(struct block_file *file, struct bytes body, struct error *err)
{
    struct block_header header = {XXH3_64bits_withSeed(body.data, body.length, (uint64_t)file->length),
                                  (uint32_t)body.length};
    if (!write_parts(file, (struct bytes){(const uint8_t *)&header, sizeof header}, body, err))
        return false;
    /* The disk works while we do, which leaves the final sync little to wait for. That sync reports any failure. */
    if (file->durable && file->length - file->written_back >= WRITE_BACK_EVERY) {
        sync_file_range(file->descriptor, file->written_back, file->length - file->written_back, SYNC_FILE_RANGE_WRITE);
        file->written_back = file->length;
    }
    return true;
}

bool block_file_finish(struct block_file *file, const GArray *runs, int64_t records, struct error *err)
{
    g_auto(buffer) index = {0};
    buffer_append(&index, &records, sizeof records);
    buffer_append(&index, runs->data, runs->len * sizeof(struct run));
    int64_t start = file->length;
    if (!block_file_append(file, buffer_bytes(&index), err) ||
        !write_parts(file, (struct bytes){(const uint8_t *)&start, sizeof start}, bytes_of_text(""), err))
        return false;
    if (file->durable && fsync(file->descriptor) != 0)
        return disk_fail("sync", file->path, errno, err);
    int closed = close(file->descriptor);
    file->descriptor = -1;
    return closed == 0 || disk_fail("write", file->path, errno, err);
}

bool block_file_read(const struct block_file *file, struct run *rest, struct buffer *body, struct error *err)
{
    struct block_header header = {0};
    int64_t body_start = rest->start + (int64_t)sizeof header;
    if (!read_exactly(file, &header, sizeof header, rest->start, err))
        return false;
    if (header.length > rest->end - body_start ||
        header.length > RECORD_HEADER + SORTER_LONGEST_KEY + SORTER_LONGEST_PAYLOAD)
        return fail_damaged(file, rest->start, err);
    body->length = 0;
    if (!read_exactly(file, buffer_extend(body, header.length), header.length, body_start, err))
        return false;
    if (XXH3_64bits_withSeed(body->data, body->length, (uint64_t)rest->start) != header.checksum)
        return fail_damaged(file, rest->start, err);
    rest->start = body_start + header.length;
    return true;
}

void block_file_release(struct block_file *file, struct run unused)
{
    fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, unused.start, unused.end - unused.start);
}
