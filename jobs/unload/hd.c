#include "jobs/unload/hd.h"

#include <inttypes.h>

#include "capture/log/names.h"
#include "schema/mapping_layout.h"

/* Offsets after the RDW. */
enum { HD_CODE = 0, HD_FLAGS = 1, HD_PREFIX_LENGTH = 2, HD_DATA_LENGTH = 4, HD_NAME = 6, HD_PREFIX = 35 };
enum { NAME_BYTES = 8, HEADER_FLAGS = 0x80, TRAILER_FLAGS = 0x98, TRAILER_BIT = 0x10 };
/* The header and the trailer have an entry for each segment type. */
enum { ENTRIES = 4, ENTRY_COUNT = 32, ENTRY_CODE = 36, ENTRY_LEVEL = 37, ENTRY_BYTES = 40 };

struct type {
    uint8_t name[NAME_BYTES];
    const struct dbd_segment *segment; /* NULL unless it is mapped, or an ancestor of one that is */
    struct bytes source;               /* absent unless it is mapped */
    int64_t count;
};

/* The latest segment of a level. */
struct ancestor {
    const struct dbd_segment *segment;
    size_t path_length;
    bool is_unique;
};

struct hd_walk {
    GPtrArray *mappings;
    GArray *types; /* of struct type, as the header lists them */
    enum { EXPECT_HEADER, EXPECT_SEGMENTS, EXPECT_END } stage;
    struct ancestor levels[DBD_MAX_LEVELS + 1]; /* 0 stands above the root */
    int depth;
    struct buffer key, path;
};

hd_walk *hd_walk_new(struct mapping *const *mappings, size_t mapping_count, const struct mapping *named, int64_t time)
{
    hd_walk *walk = g_new0(hd_walk, 1);
    walk->mappings = g_ptr_array_new();
    for (size_t i = 0; i < mapping_count; i++) {
        if (strncmp(mappings[i]->source, named->source, strcspn(named->source, "/") + 1) == 0)
            g_ptr_array_add(walk->mappings, (gpointer)mapping_at(mappings[i], time));
    }
    walk->types = g_array_new(FALSE, TRUE, sizeof(struct type));
    walk->levels[0].is_unique = true;
    return walk;
}

void hd_walk_free(hd_walk *walk)
{
    if (walk == NULL)
        return;
    g_ptr_array_unref(walk->mappings);
    g_array_unref(walk->types);
    buffer_free(&walk->key);
    buffer_free(&walk->path);
    g_free(walk);
}

static void put_name(uint8_t *at, const char *name)
{
    struct error ignored;
    const codepage *page = codepage_find(CODEPAGE_DEFAULT, &ignored);
    g_auto(buffer) encoded = {0};
    codepage_encode(page, name, &encoded);
    memset(at, codepage_space(page), NAME_BYTES);
    memcpy(at, encoded.data, MIN(encoded.length, NAME_BYTES));
}

static struct type *find_type(const hd_walk *walk, const uint8_t *name)
{
    for (guint i = 0; i < walk->types->len; i++) {
        struct type *type = &g_array_index(walk->types, struct type, i);
        if (memcmp(type->name, name, NAME_BYTES) == 0)
            return type;
    }
    return NULL;
}

static bool bind_mapping(hd_walk *walk, const struct mapping *mapping, struct error *err)
{
    for (const struct dbd_segment *segment = mapping_segment(mapping); segment != NULL; segment = segment->parent) {
        uint8_t name[NAME_BYTES];
        put_name(name, segment->name);
        struct type *type = find_type(walk, name);
        if (type == NULL) {
            error_set(err, ERROR_DATA, "the unload's header lists no segment %s; its root is %s", segment->name,
                      name_format(g_array_index(walk->types, struct type, 0).name, NAME_BYTES).text);
            return error_set_hint(err, "Check that it is an unload of database %.*s.",
                                  (int)strcspn(mapping->source, "/"), mapping->source);
        }
        type->segment = segment;
        if (segment == mapping_segment(mapping))
            type->source = bytes_of_text(mapping->source);
    }
    return true;
}

/* 0 if the record is no header or trailer. */
static size_t count_entries(struct bytes record)
{
    size_t length =
        record.length >= ENTRIES && record.data[HD_CODE] == 0 ? read_be16(record.data + HD_PREFIX_LENGTH) : 0;
    return length % ENTRY_BYTES == 0 && ENTRIES + length <= record.length ? length / ENTRY_BYTES : 0;
}

static bool take_header(hd_walk *walk, struct bytes record, struct error *err)
{
    size_t count = count_entries(record);
    if (count == 0 || record.data[HD_FLAGS] & TRAILER_BIT) {
        error_set(err, ERROR_DATA, "the file does not start with the header of an HD unload");
        return error_set_hint(err,
                              "Give the whole output of the HD Reorganization Unload utility, transferred in binary "
                              "with its RDWs. If it has BDWs too, give --recfm VB.");
    }
    g_array_set_size(walk->types, (guint)count);
    for (size_t i = 0; i < count; i++)
        memcpy(g_array_index(walk->types, struct type, i).name, record.data + ENTRIES + i * ENTRY_BYTES, NAME_BYTES);
    for (guint i = 0; i < walk->mappings->len; i++) {
        if (!bind_mapping(walk, walk->mappings->pdata[i], err))
            return false;
    }
    walk->stage = EXPECT_SEGMENTS;
    return true;
}

static bool take_trailer(hd_walk *walk, struct bytes record, struct error *err)
{
    if (count_entries(record) != walk->types->len || !(record.data[HD_FLAGS] & TRAILER_BIT))
        return error_set(err, ERROR_DATA, "the record is neither a segment nor the trailer that matches the header");
    for (guint i = 0; i < walk->types->len; i++) {
        const uint8_t *entry = record.data + ENTRIES + i * ENTRY_BYTES;
        const struct type *type = &g_array_index(walk->types, struct type, i);
        int64_t found = memcmp(type->name, entry, NAME_BYTES) == 0 ? type->count : 0;
        if (read_be32(entry + ENTRY_COUNT) == (uint32_t)found && found == type->count)
            continue;
        error_set(err, ERROR_DATA, "the trailer counts %" PRIu32 " %s segments, but the unload has %" PRId64,
                  read_be32(entry + ENTRY_COUNT), name_format(entry, NAME_BYTES).text, found);
        return error_set_hint(err, "Records were lost or added since it was written. Transfer it again.");
    }
    walk->stage = EXPECT_END;
    return true;
}

static bool descend(hd_walk *walk, const struct dbd_segment *type, struct bytes data, struct error *err)
{
    const struct ancestor *parent = &walk->levels[type->level - 1];
    if (type->parent != NULL && (walk->depth < type->parent->level || parent->segment->code != type->parent->code))
        return error_set(err, ERROR_DATA, "a segment %s does not follow its parent %s", type->name, type->parent->name);
    struct bytes key = {data.data, 0};
    if (type->key != NULL && type->key->offset + type->key->length > data.length)
        return error_set(err, ERROR_DATA, "a %s segment of %zu bytes ends before its key does", type->name,
                         data.length);
    if (type->key != NULL)
        key = (struct bytes){data.data + type->key->offset, type->key->length};
    walk->key.length = type->concatenated_key_length - key.length;
    buffer_append(&walk->key, key.data, key.length);
    walk->path.length = parent->path_length;
    *buffer_extend(&walk->path, 1) = (uint8_t)type->code;
    buffer_append(&walk->path, key.data, key.length);
    walk->depth = type->level;
    walk->levels[type->level] =
        (struct ancestor){type, walk->path.length, parent->is_unique && type->key != NULL && type->key_is_unique};
    return true;
}

static bool take_segment(hd_walk *walk, struct bytes record, struct hd_segment *segment, struct error *err)
{
    size_t start = record.length >= HD_NAME + NAME_BYTES ? read_be16(record.data + HD_PREFIX_LENGTH) : 0;
    if (start < HD_NAME + NAME_BYTES || start + read_be16(record.data + HD_DATA_LENGTH) > record.length)
        return error_set(err, ERROR_DATA, "the record's %zu bytes do not hold the segment that its prefix describes",
                         record.length);
    struct type *type = find_type(walk, record.data + HD_NAME);
    if (type == NULL)
        return error_set(err, ERROR_DATA, "the record is of a segment type that the unload's header does not list");
    type->count++;
    struct bytes data = {record.data + start, read_be16(record.data + HD_DATA_LENGTH)};
    if (type->segment == NULL)
        return true;
    if (!descend(walk, type->segment, data, err))
        return false;
    *segment = (struct hd_segment){.source = type->source,
                                   .data = data,
                                   .key = buffer_bytes(&walk->key),
                                   .root_length = (int32_t)walk->levels[1].segment->concatenated_key_length,
                                   .path = buffer_bytes(&walk->path),
                                   .is_unique = walk->levels[walk->depth].is_unique};
    return true;
}

bool hd_walk_take(hd_walk *walk, struct bytes record, struct hd_segment *segment, struct error *err)
{
    *segment = (struct hd_segment){0};
    if (walk->stage == EXPECT_HEADER)
        return take_header(walk, record, err);
    if (walk->stage == EXPECT_END)
        return error_set(err, ERROR_DATA, "the file goes on after the unload's trailer");
    return record.length > 0 && record.data[HD_CODE] == 0 ? take_trailer(walk, record, err)
                                                          : take_segment(walk, record, segment, err);
}

bool hd_walk_end(const hd_walk *walk, struct error *err)
{
    if (walk->stage == EXPECT_END)
        return true;
    error_set(err, ERROR_DATA, "the HD unload is truncated: it ends without its trailer");
    return error_set_hint(err, "Check that the unload job ended well, and transfer the file again.");
}

void hd_put_totals(const struct dbd_segment *const *types, size_t type_count, const int64_t *counts, struct buffer *out)
{
    size_t length = ENTRIES + type_count * ENTRY_BYTES;
    uint8_t *record = memset(buffer_extend(out, length), 0, length);
    record[HD_FLAGS] = counts != NULL ? TRAILER_FLAGS : HEADER_FLAGS;
    write_be16(record + HD_PREFIX_LENGTH, (uint16_t)(length - ENTRIES));
    for (size_t i = 0; i < type_count; i++) {
        uint8_t *entry = record + ENTRIES + i * ENTRY_BYTES;
        put_name(entry, types[i]->name);
        write_be32(entry + ENTRY_COUNT, counts != NULL ? (uint32_t)counts[i] : 0);
        entry[ENTRY_CODE] = (uint8_t)types[i]->code;
        entry[ENTRY_LEVEL] = (uint8_t)types[i]->level;
    }
}

void hd_put_segment(struct bytes header, size_t type, struct bytes data, struct buffer *out)
{
    size_t length = (HD_PREFIX + data.length + 1) & ~(size_t)1;
    uint8_t *record = memset(buffer_extend(out, length), 0, length);
    const uint8_t *entry = header.data + ENTRIES + type * ENTRY_BYTES;
    record[HD_CODE] = entry[ENTRY_CODE];
    record[HD_FLAGS] = HEADER_FLAGS;
    write_be16(record + HD_PREFIX_LENGTH, HD_PREFIX);
    write_be16(record + HD_DATA_LENGTH, (uint16_t)data.length);
    memcpy(record + HD_NAME, entry, NAME_BYTES);
    memcpy(record + HD_PREFIX, data.data, data.length);
}
