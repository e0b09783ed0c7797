#include "queue/condensed/reader.h"

#include <errno.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/shutdown.h"
#include "queue/condensed/index.h"

#define SYNC_LENGTH 16
#define VERIFY_BYTES (256 << 10)

/* One Avro container file, a block at a time. */
struct strand {
    char *path;
    FILE *file;
    int64_t size;
    struct buffer block;
    struct avro_cursor in;
    struct condensed_entry entry;
    bool ended;
};

struct condensed_reader {
    char *folder;
    int partition;
    int64_t first, last, cut;
    int64_t offset, ordinal; /* entries before the offset are left out, and so are its changes up to the ordinal */
    GPtrArray *strands;
    struct strand *taken;
};

static void strand_free(gpointer data)
{
    struct strand *strand = data;
    if (strand->file != NULL)
        fclose(strand->file);
    buffer_free(&strand->block);
    g_free(strand->path);
    g_free(strand);
}
typedef struct strand strand;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(strand, strand_free)

/* Condense may have stopped before it gave the file its name, or be doing so now. */
static struct strand *strand_open(const condensed_reader *reader, const json_t *cut, size_t index, struct error *err)
{
    const json_t *listed = json_array_get(json_object_get(cut, "files"), index);
    g_autofree char *name = index_pending_path(reader->partition, json_member_integer(cut, "cut"), index);
    g_autofree char *pending = g_build_filename(reader->folder, name, NULL);
    g_autoptr(strand) opened = g_new0(struct strand, 1);
    opened->path = g_build_filename(reader->folder, json_member_text(listed, "path"), NULL);
    opened->size = json_member_integer(listed, "bytes");
    if ((opened->file = fopen(pending, "rbe")) != NULL || (opened->file = fopen(opened->path, "rbe")) != NULL)
        return g_steal_pointer(&opened);
    index_report_unreadable(opened->path, errno, err);
    return NULL;
}

static bool report_fault(const struct strand *from, struct error *err)
{
    return ferror(from->file) ? index_report_unreadable(from->path, errno, err)
                              : index_report_damage(from->path, "is damaged", err);
}

static bool verify_file(const struct strand *from, const json_t *listed, struct error *err)
{
    g_autofree uint8_t *bytes = g_malloc(VERIFY_BYTES);
    XXH3_state_t *hash = XXH3_createState();
    XXH3_64bits_reset(hash);
    for (size_t got; (got = fread(bytes, 1, VERIFY_BYTES, from->file)) > 0;)
        XXH3_64bits_update(hash, bytes, got);
    g_autoptr(json_t) checksum = index_checksum(XXH3_64bits_digest(hash));
    XXH3_freeState(hash);
    return json_equal(checksum, json_object_get(listed, "checksum")) || report_fault(from, err);
}

bool condensed_verify(const condensed_reader *reader, struct error *err)
{
    for (int64_t number = reader->first; number <= reader->last; number++) {
        g_autoptr(json_t) cut = index_read_cut(reader->folder, reader->partition, number, err);
        if (cut == NULL)
            return false;
        const json_t *files = json_object_get(cut, "files");
        for (size_t i = 0; i < json_array_size(files); i++) {
            g_autoptr(strand) from = strand_open(reader, cut, i, err);
            if (from == NULL || !verify_file(from, json_array_get(files, i), err))
                return false;
        }
        if (shutdown_requested())
            return error_set(err, ERROR_FAILED, "stopped on request");
    }
    return true;
}

/* A count or a length, or -1. */
static int64_t read_size(struct strand *from)
{
    uint8_t bytes[10];
    size_t length = 0;
    while (length < sizeof bytes && fread(&bytes[length], 1, 1, from->file) == 1 && bytes[length++] >= 0x80)
        continue;
    struct avro_cursor in = avro_cursor_over((struct bytes){bytes, length});
    int64_t size = avro_take_up_to(&in, from->size);
    return in.failed ? -1 : size;
}

static bool read_block(struct strand *from, struct error *err)
{
    from->ended = ftello(from->file) == from->size;
    if (from->ended)
        return true;
    int64_t length = read_size(from) > 0 ? read_size(from) : -1;
    from->block.length = 0;
    if (length < 0 || fread(buffer_extend(&from->block, (size_t)length + SYNC_LENGTH), (size_t)length + SYNC_LENGTH, 1,
                            from->file) != 1)
        return report_fault(from, err);
    from->in = avro_cursor_over((struct bytes){from->block.data, (size_t)length});
    return true;
}

static bool advance(struct strand *from, struct error *err)
{
    if (from->in.at == from->in.end && !read_block(from, err))
        return false;
    if (!from->ended)
        entry_decode(&from->in, &from->entry);
    return !from->in.failed || report_fault(from, err);
}

static bool open_next_cut(condensed_reader *reader, struct error *err)
{
    g_autoptr(json_t) cut = index_read_cut(reader->folder, reader->partition, ++reader->cut, err);
    const json_t *files = json_object_get(cut, "files");
    g_ptr_array_set_size(reader->strands, 0);
    for (size_t i = 0; i < json_array_size(files); i++) {
        struct strand *from = strand_open(reader, cut, i, err);
        if (from == NULL)
            return false;
        g_ptr_array_add(reader->strands, from);
        if (fseeko(from->file, json_member_integer(json_array_get(files, i), "header_bytes"), SEEK_SET) != 0)
            return index_report_unreadable(from->path, errno, err);
        if (!advance(from, err))
            return false;
    }
    return cut != NULL;
}

static bool comes_before(const struct condensed_entry *a, const struct condensed_entry *b)
{
    return a->offset != b->offset ? a->offset < b->offset : a->ordinal < b->ordinal;
}

static struct strand *earliest(const condensed_reader *reader)
{
    struct strand *found = NULL;
    for (guint i = 0; i < reader->strands->len; i++) {
        struct strand *from = reader->strands->pdata[i];
        if (!from->ended && (found == NULL || comes_before(&from->entry, &found->entry)))
            found = from;
    }
    return found;
}

enum queue_step condensed_read(condensed_reader *reader, struct condensed_entry *entry, struct error *err)
{
    for (;;) {
        if (reader->taken != NULL && !advance(reader->taken, err))
            return QUEUE_FAILED;
        while ((reader->taken = earliest(reader)) == NULL) {
            if (reader->cut == reader->last)
                return QUEUE_NOTHING;
            if (!open_next_cut(reader, err))
                return QUEUE_FAILED;
        }
        *entry = reader->taken->entry;
        /* A change stands in each record that it gave. */
        bool repeats =
            entry->kind == ENTRY_CHANGE && entry->offset == reader->offset && entry->ordinal <= reader->ordinal;
        if (entry->offset >= reader->offset && !repeats) {
            reader->offset = entry->offset;
            reader->ordinal = entry->ordinal;
            return QUEUE_RECORD;
        }
    }
}

int64_t condensed_cut(const condensed_reader *reader)
{
    return reader->cut;
}

static bool follows(const json_t *cut, const json_t *earlier)
{
    const json_t *stream = json_object_get(json_object_get(earlier, "cursor"), "stream");
    return json_member_integer(cut, "first_offset") == cut_end(earlier) &&
           (!json_is_string(stream) || json_equal(stream, json_object_get(json_object_get(cut, "cursor"), "stream")));
}

/* Goes back from the last cut, so that those which are not needed may be gone. */
static bool find_first_cut(condensed_reader *reader, const json_t *last, struct error *err)
{
    g_autoptr(json_t) cut = json_deep_copy(last);
    for (reader->first = MAX(reader->last, 1); json_member_integer(cut, "first_offset") > reader->offset;
         reader->first--) {
        json_t *earlier = index_read_cut(reader->folder, reader->partition, reader->first - 1, err);
        bool fits = earlier != NULL && follows(cut, earlier);
        json_decref(cut);
        cut = earlier;
        if (!fits) {
            g_autofree char *name = index_path(reader->partition, reader->first - 1, "json");
            g_autofree char *path = g_build_filename(reader->folder, name, NULL);
            return earlier != NULL && index_report_damage(path, "does not lead up to the next one", err);
        }
    }
    reader->cut = reader->first - 1;
    return true;
}

condensed_reader *condensed_open(const char *folder, const json_t *last, int64_t offset, struct error *err)
{
    g_autoptr(condensed_reader) reader = g_new(condensed_reader, 1);
    *reader = (condensed_reader){.folder = g_strdup(folder),
                                 .partition = (int)json_member_integer(last, "partition"),
                                 .last = json_member_integer(last, "cut"),
                                 .offset = offset,
                                 .strands = g_ptr_array_new_with_free_func(strand_free)};
    return find_first_cut(reader, last, err) ? g_steal_pointer(&reader) : NULL;
}

void condensed_close(condensed_reader *reader)
{
    if (reader == NULL)
        return;
    g_ptr_array_unref(reader->strands);
    g_free(reader->folder);
    g_free(reader);
}
