/* A fingerprint is a pair of hashes for each field that is read: of its name, and of its place and type. It says
 * nothing of columns, so rules may change freely. It is stored, so what goes into a hash must not change. */
#include <xxhash.h>

#include "schema/versions/parts.h"

enum { PAIR_BYTES = 8 };

static uint32_t digest_of(const uint32_t *traits, size_t count, uint32_t seed)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[4];
        write_be32(bytes, traits[i]);
        seed = XXH32(bytes, sizeof bytes, seed);
    }
    return seed;
}

static uint32_t digest_type(const struct item *item, uint32_t seed)
{
    const uint32_t traits[] = {item->kind,
                               item->length,
                               item->digits,
                               item->scale,
                               item->is_signed,
                               item->sign_leading,
                               item->sign_separate,
                               item->no_sign_nibble,
                               item->national_digits,
                               item->occurs_max,
                               item->depends_on != NULL};
    return digest_of(traits, G_N_ELEMENTS(traits), seed);
}

uint32_t item_digest(const struct item *item, bool placed)
{
    uint32_t digest = digest_type(item, 0);
    for (const struct item *child = item->first_child; !placed && child != NULL; child = child->next_sibling) {
        const uint32_t traits[] = {child->offset - item->offset, item_digest(child, false)};
        digest = XXH32(item_name(child), strlen(item_name(child)), digest_of(traits, G_N_ELEMENTS(traits), digest));
    }
    if (!placed)
        return digest;
    for (const struct item *table = item_table(item->parent); table != NULL; table = item_table(table->parent))
        digest = digest_type(table, digest);
    return digest_of((const uint32_t[]){item->offset, item_moves(item)}, 2, digest);
}

/* By item. Fields of one name are told apart by their order. */
static uint32_t *digest_names(const struct layout *record)
{
    uint32_t *digests = g_new(uint32_t, record->items->len);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < record->items->len; i++) {
        const struct item *item = record->items->pdata[i];
        const struct item *namesake = g_hash_table_lookup(seen, item_name(item));
        digests[i] = XXH32(item_name(item), strlen(item_name(item)), namesake != NULL ? digests[namesake->index] : 0);
        g_hash_table_insert(seen, (gpointer)item_name(item), (gpointer)item);
    }
    return digests;
}

/* By item. */
static bool *find_used(const struct mapping_plan *owner)
{
    g_autoptr(GPtrArray) reads = mapping_plan_reads(owner);
    bool *used = g_new0(bool, owner->layout->items->len);
    for (guint i = 0; i < reads->len; i++)
        used[((const struct item *)reads->pdata[i])->index] = true;
    for (size_t i = 0; i < owner->rules.field_count; i++)
        used[owner->rules.fields[i].item->index] |= owner->rules.fields[i].redacted;
    return used;
}

char *mapping_fingerprint(const struct mapping *version)
{
    const GPtrArray *items = version->plan->layout->items;
    g_autofree uint32_t *names = digest_names(version->plan->layout);
    g_autofree bool *used = find_used(version->plan);
    g_auto(buffer) pairs = {0};
    for (guint i = 0; i < items->len; i++) {
        if (!used[i])
            continue;
        write_be32(buffer_extend(&pairs, 4), names[i]);
        write_be32(buffer_extend(&pairs, 4), item_digest(items->pdata[i], true));
    }
    return g_base64_encode(pairs.data, pairs.length);
}

static gpointer as_key(uint32_t digest)
{
    return GUINT_TO_POINTER(digest); // NOLINT(performance-no-int-to-ptr)
}

char *mapping_fingerprint_mismatch(const struct mapping *version, const char *fingerprint)
{
    const GPtrArray *items = version->plan->layout->items;
    g_autofree uint32_t *names = digest_names(version->plan->layout);
    g_autofree bool *used = find_used(version->plan);
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < items->len; i++) {
        g_hash_table_insert(by_name, as_key(names[i]), items->pdata[i]);
        g_hash_table_add(places, as_key(item_digest(items->pdata[i], true)));
    }
    gsize length = 0;
    g_autofree uint8_t *pairs = g_base64_decode(fingerprint, &length);
    bool has_lost_one = false;
    for (gsize at = 0; at + PAIR_BYTES <= length; at += PAIR_BYTES) {
        const struct item *item = g_hash_table_lookup(by_name, as_key(read_be32(pairs + at)));
        uint32_t place = read_be32(pairs + at + 4);
        if (item != NULL && used[item->index] && item_digest(item, true) != place)
            return g_strdup_printf("%s has moved or changed type", item_name(item));
        /* One that was renamed, or made FILLER, leaves the record as it was. */
        has_lost_one |= item == NULL && !g_hash_table_contains(places, as_key(place));
    }
    return has_lost_one ? g_strdup("a field has gone") : NULL;
}
