#include "queue/condensed/units.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "queue/condensed/index.h"

struct unit_store {
    char *folder;
    int partition;
    int64_t cut, written; /* the one that is being written, and the length of its file */
    json_t *chunks;       /* by "CHUNK:UNIT", the unit in base64: each one's place, as the description has it */
    GHashTable *files;    /* a cut's number, to its descriptor */
};

static char *name_of(struct bytes unit, int64_t chunk)
{
    g_autofree char *id = g_base64_encode(unit.data, unit.length);
    return g_strdup_printf("%" G_GINT64_FORMAT ":%s", chunk, id);
}

static char *path_of(const unit_store *store, int64_t cut)
{
    g_autofree char *name = index_path(store->partition, cut, "units");
    return g_build_filename(store->folder, name, NULL);
}

static void close_file(gpointer descriptor)
{
    close(GPOINTER_TO_INT(descriptor));
}

/* -1 if it cannot be opened. */
static int open_file(unit_store *store, int64_t cut)
{
    gpointer known;
    if (g_hash_table_lookup_extended(store->files, GSIZE_TO_POINTER(cut), NULL, &known))
        return GPOINTER_TO_INT(known);
    g_autofree char *path = path_of(store, cut);
    int descriptor = open(path, (cut == store->cut ? O_RDWR | O_CREAT | O_TRUNC : O_RDONLY) | O_CLOEXEC, 0666);
    if (descriptor >= 0)
        g_hash_table_insert(store->files, GSIZE_TO_POINTER(cut), GINT_TO_POINTER(descriptor));
    return descriptor;
}

static bool report_unreadable(const unit_store *store, int64_t cut, struct error *err)
{
    int number = errno;
    g_autofree char *path = path_of(store, cut);
    return index_report_unreadable(path, number, err);
}

static bool report_unwritten(const unit_store *store, struct error *err)
{
    int number = errno;
    g_autofree char *path = path_of(store, store->cut);
    return error_set(err, ERROR_FAILED, "could not write \"%s\": %s", path, g_strerror(number));
}

static bool open_needed_files(unit_store *store, struct error *err)
{
    const char *name;
    json_t *place;

    json_object_foreach (store->chunks, name, place) {
        if (open_file(store, json_member_integer(place, "cut")) < 0)
            return report_unreadable(store, json_member_integer(place, "cut"), err);
    }
    return true;
}

unit_store *unit_store_open(const char *folder, int partition, const json_t *cut, struct error *err)
{
    const json_t *chunks = json_object_get(cut, "open_chunks");
    g_autoptr(unit_store) store = g_new(unit_store, 1);
    *store = (unit_store){.folder = g_strdup(folder),
                          .partition = partition,
                          .cut = json_member_integer(cut, "cut") + 1,
                          .chunks = chunks != NULL ? json_deep_copy(chunks) : json_object(),
                          .files = g_hash_table_new_full(NULL, NULL, NULL, close_file)};
    return open_needed_files(store, err) ? g_steal_pointer(&store) : NULL;
}

void unit_store_close(unit_store *store)
{
    if (store == NULL)
        return;
    g_hash_table_unref(store->files);
    json_decref(store->chunks);
    g_free(store->folder);
    g_free(store);
}

bool unit_store_fetch(unit_store *store, struct bytes unit, int64_t chunk, struct buffer *data, struct error *err)
{
    g_autofree char *name = name_of(unit, chunk);
    const json_t *place = json_object_get(store->chunks, name);
    if (place == NULL)
        return index_report_damage(store->folder, "lacks a part of an open unit", err);
    int64_t cut = json_member_integer(place, "cut");
    size_t length = (size_t)json_member_integer(place, "bytes");
    uint8_t *room = buffer_extend(data, length);
    ssize_t got = pread(open_file(store, cut), room, length, json_member_integer(place, "at"));
    if (got < 0)
        return report_unreadable(store, cut, err);
    g_autoptr(json_t) checksum = index_checksum(XXH3_64bits(room, (size_t)got));
    g_autofree char *path = path_of(store, cut);
    return json_equal(checksum, json_object_get(place, "checksum")) || index_report_damage(path, "is damaged", err);
}

bool unit_store_visit(unit_store *store, bool headers_only, chunk_visitor visit, void *context, struct error *err)
{
    g_auto(buffer) data = {0};
    const char *name;
    json_t *place;
    json_object_foreach (store->chunks, name, place) {
        char *colon;
        int64_t chunk = g_ascii_strtoll(name, &colon, 10);
        if (headers_only && chunk != 0)
            continue;
        struct bytes unit;
        g_autofree uint8_t *id = g_base64_decode(colon + (*colon != '\0'), &unit.length);
        unit.data = id;
        data.length = 0;
        if (!unit_store_fetch(store, unit, chunk, &data, err) || !visit(context, unit, chunk, buffer_bytes(&data), err))
            return false;
    }
    return true;
}

bool unit_store_put(unit_store *store, struct bytes unit, int64_t chunk, struct bytes data, struct error *err)
{
    g_autofree char *name = name_of(unit, chunk);
    json_object_del(store->chunks, name);
    if (data.data == NULL)
        return true;
    int descriptor = open_file(store, store->cut);
    for (size_t done = 0; done < data.length;) {
        ssize_t more = descriptor >= 0 ? write(descriptor, data.data + done, data.length - done) : -1;
        if (more < 0)
            return report_unwritten(store, err);
        done += (size_t)more;
    }
    json_object_set_new(store->chunks, name,
                        json_pack("{sI sI sI so}", "cut", (json_int_t)store->cut, "at", (json_int_t)store->written,
                                  "bytes", (json_int_t)data.length, "checksum",
                                  index_checksum(XXH3_64bits(data.data, data.length))));
    store->written += (int64_t)data.length;
    return true;
}

bool unit_store_end_cut(unit_store *store, json_t *cut, struct error *err)
{
    if (store->written > 0 && json_object_size(store->chunks) > 0 && fsync(open_file(store, store->cut)) != 0)
        return report_unwritten(store, err);
    json_object_set_new(cut, "open_chunks", json_deep_copy(store->chunks));
    store->cut++;
    store->written = 0;
    return true;
}

void unit_store_prune(unit_store *store)
{
    g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
    const char *name;
    json_t *place;
    json_object_foreach (store->chunks, name, place)
        g_hash_table_add(needed, GSIZE_TO_POINTER(json_member_integer(place, "cut")));
    GHashTableIter each;
    g_hash_table_iter_init(&each, store->files);
    for (gpointer cut; g_hash_table_iter_next(&each, &cut, NULL);) {
        if (g_hash_table_contains(needed, cut))
            continue;
        g_autofree char *path = path_of(store, (int64_t)GPOINTER_TO_SIZE(cut));
        unlink(path);
        g_hash_table_iter_remove(&each);
    }
}

bool unit_store_needs(const unit_store *store, int64_t cut)
{
    return g_hash_table_contains(store->files, GSIZE_TO_POINTER(cut));
}
