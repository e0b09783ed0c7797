/* Sizes, slack bytes and offsets, as IBM Enterprise COBOL for z/OS lays them out. */
#include <math.h>

#include "schema/cobol/entry.h"
#include "schema/cobol/picture.h"

#define LONGEST_DATA_SET_RECORD 32760 /* bounds OCCURS UNBOUNDED */

struct storage {
    struct layout *record;
    struct entry *entries;
    struct error *err;
};

static size_t fitted_binary_length(int digits, bool is_signed)
{
    return (size_t)ceil((digits * log2(10) + is_signed) / 8);
}

static size_t binary_length(int digits)
{
    return digits <= 4 ? 2 : digits <= 9 ? 4 : digits <= 18 ? 8 : fitted_binary_length(digits, true);
}

static bool type_computational(struct item *item, enum usage usage)
{
    if (usage == USAGE_BINARY_FITTED && item->kind == ITEM_TEXT && item->length <= sizeof(uint64_t)) {
        item->kind = ITEM_BINARY;
        return true;
    }
    if (item->kind != ITEM_ZONED)
        return false;
    size_t digits = (size_t)item->digits;
    item->kind = usage == USAGE_BINARY || usage == USAGE_BINARY_FITTED ? ITEM_BINARY : ITEM_PACKED;
    item->no_sign_nibble = usage == USAGE_PACKED_UNSIGNED && !item->is_signed;
    if (item->kind == ITEM_PACKED)
        item->length = item->no_sign_nibble ? (digits + 1) / 2 : digits / 2 + 1;
    else
        item->length =
            usage == USAGE_BINARY ? binary_length(item->digits) : fitted_binary_length(item->digits, item->is_signed);
    return true;
}

/* False if the picture does not suit the usage. */
static bool type_characters(struct item *item, const struct entry *entry)
{
    switch (item->kind) {
    case ITEM_TEXT:
        return entry->usage <= USAGE_DISPLAY;
    case ITEM_UTF8:
        item->length = entry->byte_length > 0 ? entry->byte_length : item->length * 4;
        return entry->usage == USAGE_UNSTATED || entry->usage == USAGE_UTF_8;
    case ITEM_NATIONAL:
    case ITEM_DBCS:
        item->kind = entry->usage == USAGE_DISPLAY_1 ? ITEM_DBCS : item->kind;
        item->length *= 2;
        return entry->usage != USAGE_UTF_8;
    default:
        item->sign_leading = item->kind == ITEM_ZONED && item->is_signed && entry->sign_leading;
        item->sign_separate = item->kind == ITEM_ZONED && item->is_signed && entry->sign_separate;
        item->national_digits = entry->usage == USAGE_NATIONAL;
        item->blank_when_zero = entry->blank_when_zero;
        item->length = (item->length + item->sign_separate) * (item->national_digits ? 2 : 1);
        return entry->usage <= USAGE_DISPLAY || item->national_digits;
    }
}

static bool type_elementary(const struct storage *storage, struct item *item, const struct entry *entry)
{
    if (entry->usage >= USAGE_FLOAT_4) {
        item->kind = entry->usage <= USAGE_FLOAT_8 ? ITEM_HEX_FLOAT : ITEM_BYTES;
        item->length = entry->usage == USAGE_FLOAT_4 || entry->usage == USAGE_ADDRESS_4 ? 4 : 8;
        return entry->picture == NULL ||
               cobol_fail(storage->err, entry->picture_at, "%s has a usage that takes no picture", item_name(item));
    }
    if (entry->picture == NULL)
        return cobol_fail(storage->err, entry->at, "%s has neither a picture nor items under it", item_name(item));
    struct picture picture;
    const char *fault = picture_parse(entry->picture, storage->record->decimal_comma, &picture);
    if (fault != NULL) {
        cobol_fail(storage->err, entry->picture_at, "cannot read picture \"%.60s\" of %s: %s", entry->picture,
                   item_name(item), fault);
        if (!storage->record->decimal_comma && picture_parse(entry->picture, true, &picture) == NULL)
            error_set_hint(storage->err, "If your programs say DECIMAL-POINT IS COMMA, set \"decimal_comma: true\" in "
                                         "the mapping, or give --decimal-comma.");
        return false;
    }
    item->kind = picture.kind;
    item->length = picture.positions;
    item->digits = picture.digits;
    item->scale = picture.scale;
    /* IBM refuses a SIGN clause on a picture with no S; the compilers that take it store a sign. */
    item->is_signed = picture.is_signed || (entry->has_sign_clause && picture.kind == ITEM_ZONED);
    return (entry->usage >= USAGE_BINARY ? type_computational(item, entry->usage) : type_characters(item, entry)) ||
           cobol_fail(storage->err, entry->picture_at, "picture \"%.60s\" of %s does not suit its usage",
                      entry->picture, item_name(item));
}

/* A parent comes before its items, so one pass hands its clauses down. */
static bool assign_types(const struct storage *storage)
{
    for (guint i = 1; i < storage->record->items->len; i++) {
        struct item *item = g_ptr_array_index(storage->record->items, i);
        struct entry *entry = &storage->entries[i];
        const struct entry *parent = &storage->entries[item->parent->index];
        if (item->level == LEVEL_RENAMES)
            continue;
        entry->usage = entry->usage != USAGE_UNSTATED ? entry->usage : parent->usage;
        entry->synchronized |= parent->synchronized;
        if (!entry->has_sign_clause) {
            entry->sign_leading = parent->sign_leading;
            entry->sign_separate = parent->sign_separate;
        }
        bool is_group = item->first_child != NULL && item->first_child->level != LEVEL_RENAMES;
        if (is_group && entry->picture != NULL)
            return cobol_fail(storage->err, storage->entries[item->first_child->index].at,
                              "%s cannot lie under %s, which has a picture", item_name(item->first_child),
                              item_name(item));
        if (!is_group && !type_elementary(storage, item, entry))
            return false;
    }
    return true;
}

/* The boundary on which the item starts: a group's is that of its first field. */
static size_t leading_boundary(const struct storage *storage, const struct item *item)
{
    while (item->kind == ITEM_GROUP)
        item = item->first_child;
    const struct entry *entry = &storage->entries[item->index];
    if (!entry->synchronized)
        return 1;
    if (entry->usage == USAGE_BINARY || item->kind == ITEM_BYTES)
        return MIN(item->length, 4);
    return item->kind == ITEM_HEX_FLOAT ? item->length : 1;
}

static size_t round_up(size_t offset, size_t boundary)
{
    return (offset + boundary - 1) / boundary * boundary;
}

/* What an item adds up to. */
struct totals {
    size_t boundary; /* the widest under it */
    size_t values;   /* with every table full */
};

static bool place(const struct storage *storage, struct item *item, size_t offset, struct totals *totals);

static bool place_children(const struct storage *storage, struct item *group, struct totals *totals)
{
    size_t end = group->offset;
    for (struct item *child = group->first_child; child != NULL; child = child->next_sibling) {
        if (child->level == LEVEL_RENAMES)
            continue;
        size_t offset = group->parent == NULL      ? 0
                        : child->redefines != NULL ? child->redefines->offset
                                                   : round_up(end, leading_boundary(storage, child));
        struct totals of_child = {1, 0};
        if (!place(storage, child, offset, &of_child))
            return false;
        totals->boundary = MAX(totals->boundary, of_child.boundary);
        totals->values += of_child.values;
        /* A level 77 beside real records is a program's variable. */
        if (child->level != LEVEL_ALONE || child->redefines == NULL)
            end = MAX(end, offset + item_extent(child));
    }
    group->length = group->occurs_max > 0 ? round_up(end - group->offset, totals->boundary) : end - group->offset;
    return true;
}

static bool place(const struct storage *storage, struct item *item, size_t offset, struct totals *totals)
{
    const struct entry *entry = &storage->entries[item->index];
    item->offset = offset;
    if (item->kind != ITEM_GROUP)
        *totals = (struct totals){leading_boundary(storage, item), 1};
    else if (!place_children(storage, item, totals))
        return false;
    if (entry->unbounded)
        item->occurs_max = MAX(item->occurs_max, LONGEST_DATA_SET_RECORD / MAX(item->length, 1));
    totals->values *= MAX(item->occurs_max, 1);
    if (offset + item_extent(item) > LAYOUT_MAX_LENGTH)
        return cobol_fail(storage->err, entry->at, "%s takes the record past the limit of %d MiB", item_name(item),
                          LAYOUT_MAX_LENGTH >> 20);
    return totals->values <= COPYBOOK_MAX_VALUES ||
           cobol_fail(storage->err, entry->at, "OCCURS expands %s past the limit of %d values in a record",
                      item_name(item), COPYBOOK_MAX_VALUES);
}

bool storage_assign(struct layout *record, struct entry *entries, struct error *err)
{
    struct storage storage = {record, entries, err};
    struct totals totals = {1, 0};
    if (!assign_types(&storage) || !place(&storage, record->root, 0, &totals))
        return false;
    record->length = record->root->length;
    return true;
}
