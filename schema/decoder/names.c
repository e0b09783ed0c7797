/* Column names. A row is one scope, and each table's entries another. Within a scope, names are settled among all the
 * active fields, so that selecting or dropping one never renames another. */
#include <xxhash.h>

#include "schema/decoder/choice.h"

#define HASH_DIGITS 8

struct candidate {
    const struct item *item;
    const struct item *outermost; /* the last item whose name went into `name` */
    char *name;
    bool given; /* by a rule */
};

struct namesakes {
    size_t all, plain, fixed;     /* plain: with no group's name in front. fixed: taken, or given by a rule */
    const struct item *outermost; /* of the last one counted */
    size_t sources;               /* above 1 if further groups' names could tell them apart */
};

static void candidate_clear(gpointer candidate)
{
    g_free(((struct candidate *)candidate)->name);
}

static char *column_spelling(const struct item *item)
{
    g_autofree char *valid = g_utf8_make_valid(item_name(item), -1);
    return g_strdelimit(g_utf8_strdown(valid, -1), "-", '_');
}

static void collect(const struct item *group, const struct choice *choices, GArray *scope)
{
    for (const struct item *item = group->first_child; item != NULL; item = item->next_sibling) {
        const struct choice *choice = &choices[item->index];
        const char *given = choice->rule.name;
        if (choice->active && (choice->is_field || item->occurs_max > 0)) {
            struct candidate found = {item, item, given != NULL ? g_strdup(given) : column_spelling(item),
                                      given != NULL};
            g_array_append_val(scope, found);
        } else if (choice->active) {
            collect(item, choices, scope);
        }
    }
}

/* SQLite does not tell names apart by letter case. */
static struct namesakes *namesakes_of(GHashTable *counts, const char *name)
{
    g_autofree char *key = g_ascii_strdown(name, -1);
    struct namesakes *found = g_hash_table_lookup(counts, key);
    if (found == NULL) {
        found = g_new0(struct namesakes, 1);
        g_hash_table_insert(counts, g_steal_pointer(&key), found);
    }
    return found;
}

static GHashTable *count_taken(char *const *taken)
{
    GHashTable *counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (; taken != NULL && *taken != NULL; taken++)
        *namesakes_of(counts, *taken) = (struct namesakes){.all = 1, .fixed = 1};
    return counts;
}

/* Puts one more group's name in front of each repeated name. Returns whether any changed. */
static bool qualify_repeats(GArray *scope, char *const *taken)
{
    g_autoptr(GHashTable) counts = count_taken(taken);
    for (guint i = 0; i < scope->len; i++) {
        const struct candidate *each = &g_array_index(scope, struct candidate, i);
        struct namesakes *namesakes = namesakes_of(counts, each->name);
        namesakes->all++;
        namesakes->fixed += each->given;
        namesakes->plain += each->outermost == each->item;
        namesakes->sources += each->outermost != namesakes->outermost;
        namesakes->outermost = each->outermost;
    }
    bool changed = false;
    for (guint i = 0; i < scope->len; i++) {
        struct candidate *each = &g_array_index(scope, struct candidate, i);
        const struct namesakes *namesakes = namesakes_of(counts, each->name);
        bool has_first_claim = each->outermost == each->item && namesakes->plain == 1 && namesakes->fixed == 0;
        const struct item *group = each->outermost->parent;
        while (group != NULL && group->name == NULL)
            group = group->parent;
        bool is_futile =
            each->outermost != each->item && (namesakes->sources == 1 || strlen(each->name) > COLUMN_NAME_MAX);
        if (namesakes->all == 1 || each->given || has_first_claim || is_futile || group == NULL)
            continue;
        g_autofree char *prefix = column_spelling(group);
        g_autofree char *old = each->name;
        each->name = g_strconcat(prefix, "_", old, NULL);
        each->outermost = group;
        changed = true;
    }
    return changed;
}

/* A name that is too long keeps its start, and ends in a hash of the whole. */
static char *fitted(const char *name)
{
    if (strlen(name) <= COLUMN_NAME_MAX)
        return g_strdup(name);
    const char *end = NULL;
    g_utf8_validate_len(name, COLUMN_NAME_MAX - HASH_DIGITS - 1, &end);
    return g_strdup_printf("%.*s_%0*x", (int)(end - name), name, HASH_DIGITS,
                           (unsigned)XXH3_64bits(name, strlen(name)));
}

static bool claim_given(const struct candidate *each, GHashTable *claimed, struct error *err)
{
    if (*each->name == '\0' || strlen(each->name) > COLUMN_NAME_MAX || !g_utf8_validate(each->name, -1, NULL))
        return error_set(err, ERROR_CONFIG, "the name \"%s\" for field %s must be 1 to %d bytes of UTF-8", each->name,
                         item_name(each->item), COLUMN_NAME_MAX);
    return namesakes_of(claimed, each->name)->all++ == 0 ||
           error_set(err, ERROR_CONFIG, "the name \"%s\" for field %s is that of another column", each->name,
                     item_name(each->item));
}

/* What no group tells apart is numbered. */
static char *claim(const char *name, GHashTable *claimed)
{
    char *unique = fitted(name);
    struct namesakes *first = namesakes_of(claimed, unique);
    for (struct namesakes *namesakes = first; namesakes->all++ > 0; namesakes = namesakes_of(claimed, unique)) {
        g_autofree char *numbered = g_strdup_printf("%s_%zu", name, ++first->plain + 1);
        g_free(unique);
        unique = fitted(numbered);
    }
    return unique;
}

static bool name_scope(const struct item *owner, char *const *taken, struct choice *choices, struct error *err)
{
    g_autoptr(GArray) scope = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    g_array_set_clear_func(scope, candidate_clear);
    collect(owner, choices, scope);
    while (qualify_repeats(scope, taken))
        continue;
    g_autoptr(GHashTable) claimed = count_taken(taken);
    for (guint i = 0; i < scope->len; i++) {
        const struct candidate *each = &g_array_index(scope, struct candidate, i);
        if (each->given && !claim_given(each, claimed, err))
            return false;
    }
    /* A field's own name comes before the same one made up for another. */
    for (guint i = 0; i < scope->len; i++) {
        const struct candidate *each = &g_array_index(scope, struct candidate, i);
        if (!each->given && each->outermost == each->item && namesakes_of(claimed, each->name)->all == 0)
            choices[each->item->index].name = claim(each->name, claimed);
    }
    for (guint i = 0; i < scope->len; i++) {
        const struct candidate *each = &g_array_index(scope, struct candidate, i);
        struct choice *choice = &choices[each->item->index];
        if (choice->name == NULL)
            choice->name = each->given ? g_strdup(each->name) : claim(each->name, claimed);
        if (!choice->is_field && !name_scope(each->item, NULL, choices, err))
            return false;
    }
    return true;
}

bool choices_name(const struct layout *record, char *const *taken, struct choice *choices, struct error *err)
{
    return name_scope(record->root, taken, choices, err);
}
