#include "apply/units/doubts.h"

#include <xxhash.h>

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(XXH64_hash_t));

struct doubts {
    GHashTable *holders; /* a mark, to the set of units that have it */
};

enum mark_kind { MARK_KEY, MARK_HIERARCHY, MARK_HIERARCHY_DELETE };

static gpointer mark_of(const struct change *change, enum mark_kind kind)
{
    struct bytes name = change->source, key = change->key;
    if (kind != MARK_KEY) {
        const uint8_t *slash = memchr(name.data, '/', name.length);
        name.length = slash != NULL ? (size_t)(slash - name.data) : name.length;
        key.length = (size_t)change->root_length;
    }
    return GSIZE_TO_POINTER(
        XXH3_64bits_withSeed(key.data, key.length, XXH3_64bits_withSeed(name.data, name.length, kind)));
}

static void free_holders(gpointer units)
{
    g_slist_free(units);
}

doubts *doubts_new(void)
{
    doubts *keys = g_new(doubts, 1);
    keys->holders = g_hash_table_new_full(NULL, NULL, NULL, free_holders);
    return keys;
}

void doubts_free(doubts *keys)
{
    g_hash_table_unref(keys->holders);
    g_free(keys);
}

static GSList *take_holders(doubts *keys, gpointer mark)
{
    gpointer units = NULL;
    g_hash_table_steal_extended(keys->holders, mark, NULL, &units);
    return units;
}

static void claim_mark(doubts *keys, struct unit *unit, gpointer mark)
{
    if (g_slist_find(g_hash_table_lookup(keys->holders, mark), unit) != NULL)
        return;
    g_hash_table_insert(keys->holders, mark, g_slist_prepend(take_holders(keys, mark), unit));
    if (unit->claims == NULL)
        unit->claims = g_array_new(FALSE, FALSE, sizeof mark);
    g_array_append_val(unit->claims, mark);
}

void doubts_claim(doubts *keys, struct unit *unit, const struct change *change)
{
    claim_mark(keys, unit, mark_of(change, MARK_KEY));
    if (change->organization != ORGANIZATION_IMS)
        return;
    claim_mark(keys, unit, mark_of(change, MARK_HIERARCHY));
    if (change_removes(change))
        claim_mark(keys, unit, mark_of(change, MARK_HIERARCHY_DELETE));
}

void doubts_release(doubts *keys, struct unit *unit)
{
    for (guint i = 0; unit->claims != NULL && i < unit->claims->len; i++) {
        gpointer mark = g_array_index(unit->claims, gpointer, i);
        GSList *others = g_slist_remove(take_holders(keys, mark), unit);
        if (others != NULL)
            g_hash_table_insert(keys->holders, mark, others);
    }
    g_clear_pointer(&unit->claims, g_array_unref);
}

/* Marks `overtaken` in each unit that has `claimed`. */
static bool overtake(doubts *keys, gpointer claimed, gpointer overtaken, int64_t offset, GPtrArray *changed)
{
    GSList *holders = g_hash_table_lookup(keys->holders, claimed);
    for (GSList *holder = holders; holder != NULL; holder = holder->next) {
        struct unit *unit = holder->data;
        /* An older unit in doubt that is committed now does not overtake a newer one. */
        if (offset < unit->doubt_offset)
            continue;
        if (unit->overtaken == NULL)
            unit->overtaken = g_hash_table_new(NULL, NULL);
        if (g_hash_table_add(unit->overtaken, overtaken))
            g_ptr_array_add(changed, unit);
    }
    return holders != NULL;
}

bool doubts_note_commit(doubts *keys, const struct change *change, int64_t offset, GPtrArray *changed)
{
    if (g_hash_table_size(keys->holders) == 0)
        return false;
    gpointer key = mark_of(change, MARK_KEY);
    bool touches = overtake(keys, key, key, offset, changed);
    if (change->organization == ORGANIZATION_IMS) {
        gpointer hierarchy = mark_of(change, MARK_HIERARCHY);
        touches |= overtake(keys, change_removes(change) ? hierarchy : mark_of(change, MARK_HIERARCHY_DELETE),
                            hierarchy, offset, changed);
    }
    return touches;
}

enum overtaking doubts_judge(const struct unit *unit, const struct change *change)
{
    if (unit->overtaken == NULL)
        return NOT_OVERTAKEN;
    bool ims = change->organization == ORGANIZATION_IMS;
    /* An overtaken IMS delete is not done with: the descendants that it took are still there. */
    if (g_hash_table_contains(unit->overtaken, mark_of(change, MARK_KEY)) && !(ims && change_removes(change)))
        return OVERTAKEN;
    return ims && g_hash_table_contains(unit->overtaken, mark_of(change, MARK_HIERARCHY)) ? TANGLED : NOT_OVERTAKEN;
}
