#include "support/messages.h"
#include "support/scratch.h"

#include "apply/units/assembler.h"

/* A script is words: `A+k` and `A-k` are unit A's insert and delete of key k, and `A.`, `A!`, `A?` and `A<3` its
 * commit, rollback, doubt and rollback to record 3. An operator's marker ends in `*`. Keys with a slash are IMS
 * dependents. */
struct rig {
    GHashTable *store; /* "unit chunk" to GBytes */
    GString *taken;
    int64_t changes['Z' + 1];
};

static bool take(void *context, const struct ended_change *change, struct error *err)
{
    static const char *const fates[] = {"", "(back)", "(superseded)", "(tangled)", "(misjudged)"};
    (void)err;
    g_string_append_printf(((struct rig *)context)->taken, "%.*s%s%s%s ", BYTES_FORMAT(change->message.change.key),
                           fates[change->fate], change->unsure ? "(unsure)" : "", change->revived ? "(revived)" : "");
    return true;
}

static char *chunk_name(struct bytes unit, int64_t chunk)
{
    return g_strdup_printf("%.*s %d", BYTES_FORMAT(unit), (int)chunk);
}

static bool fetch(void *context, struct bytes unit, int64_t chunk, struct buffer *data, struct error *err)
{
    (void)err;
    g_autofree char *name = chunk_name(unit, chunk);
    GBytes *saved = g_hash_table_lookup(((struct rig *)context)->store, name);
    if (saved != NULL)
        buffer_append(data, g_bytes_get_data(saved, NULL), g_bytes_get_size(saved));
    return true;
}

static void store(void *context, struct bytes unit, int64_t chunk, struct bytes data)
{
    g_autofree char *name = chunk_name(unit, chunk);
    if (data.data == NULL)
        g_hash_table_remove(((struct rig *)context)->store, name);
    else
        g_hash_table_insert(((struct rig *)context)->store, g_strdup(name), g_bytes_new(data.data, data.length));
}

static assembler *restart(struct rig *rig)
{
    assembler *units = assembler_new((struct assembler_hooks){rig, take, fetch, store});
    for (char id[2] = "A"; id[0] <= 'Z'; id[0]++) {
        g_auto(buffer) header = {0};
        struct error err;
        fetch(rig, bytes_of_text(id), 0, &header, &err);
        assert_ok(header.length == 0 || assembler_restore(units, bytes_of_text(id), buffer_bytes(&header), &err), err);
    }
    return units;
}

static bool add_word(assembler *units, struct rig *rig, const char *word, int64_t record, bool ims, struct error *err)
{
    const char id[2] = {word[0]};
    struct message message;
    if (word[1] == '+' || word[1] == '-') {
        message = test_change(id, record, word + 2, word[1] == '+' ? OPERATION_INSERT : OPERATION_DELETE);
        message.change.ordinal = ++rig->changes[(int)id[0]];
        message.change.organization = ims ? ORGANIZATION_IMS : ORGANIZATION_KSDS;
        message.change.root_length = (int32_t)strcspn(word + 2, "/");
    } else {
        message = test_marker(id, record, (enum outcome)strcspn(".!<?", (char[]){word[1], '\0'}));
        message.marker.changes = rig->changes[(int)id[0]];
        message.marker.savepoint = g_ascii_strtoll(word + 2, NULL, 10);
        message.origin = bytes_of_text(word[2] == '*' ? ORIGIN_OPERATOR : ORIGIN_CAPTURE);
    }
    g_auto(buffer) encoded = {0};
    message_encode(&message, &encoded);
    return assembler_add(units, &message, buffer_bytes(&encoded), record, err);
}

static struct rig rig_new(void)
{
    return (struct rig){.store = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref),
                        .taken = g_string_new(NULL)};
}

static void rig_free(struct rig *rig)
{
    g_hash_table_unref(rig->store);
    g_string_free(rig->taken, TRUE);
}

enum between { NOTHING, SAVE, EVICT, RESTART };

Test(assembler, gives_the_same_changes_however_often_it_saves_and_restarts)
{
    static const struct {
        const char *why, *script, *want;
    } cases[] = {
        {"commit order, not first-change order", "A+a B+b A+c B. A.", "b a c"},
        {"a rollback", "A+a B+b A! B.", "a(back) b"},
        {"a savepoint", "A+a A+b A+c A<1 A+d A.", "a b(back) c(back) d"},
        {"an outer savepoint after an inner one", "A+a A+b A+c A<2 A+d A<1 A+e A.", "a b(back) c(back) d(back) e"},
        {"two savepoints apart", "A+a A<0 A+b A+c A<3 A.", "a(back) b c(back)"},
        {"a unit in doubt waits for an operator", "A+a A? B+b B. A.* A.*", "b a(unsure)"},
        {"who may roll it back", "A+a A? A!*", "a(back)"},
        {"its late commit leaves a newer change", "A+a A+b A? B+a B. A.*", "a(unsure) a(superseded) b(unsure)"},
        {"which a rollback is not", "A+a A? B+a B! A.*", "a(back) a(unsure)"},
        {"what it had undone is overtaken too", "A+a A<0 A? B+a B. A.*", "a(unsure) a(back)(unsure)"},
        {"two in doubt, committed oldest first", "A+a A? B+a B? A.* B.*", "a(unsure) a(unsure)"},
        {"or newest first", "A+a A? B+a B? B.* A.*", "a(unsure) a(superseded)"},
        {"a dependent whose root was deleted since", "A+r/1 A? B-r B. A.*", "r(unsure) r/1(tangled)"},
        {"a root delete, with a dependent added since", "A-r A? B+r/1 B. A.*", "r/1(unsure) r(tangled)"},
        {"the log agrees with an operator", "A+a A.* A+b A.", "a b"},
        {"the log commits what an operator rolled back", "A+a A!* A+b A.", "a(back) a(revived) b"},
        {"the log rolls back what an operator committed", "A+a A.* A+b A!", "a a(misjudged) b(back)"},
        {"a settled unit goes when its region restarts", "A+a A!* A?", "a(back)"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases) * 4; i++) {
        enum between between = i % 4;
        struct rig rig = rig_new();
        g_autoptr(assembler) units = restart(&rig);
        g_auto(GStrv) words = g_strsplit(cases[i / 4].script, " ", -1);
        for (int n = 0; words[n] != NULL; n++) {
            struct error err;
            assert_ok(add_word(units, &rig, words[n], n + 1, strchr(cases[i / 4].script, '/') != NULL, &err), err);
            if (between != NOTHING)
                assembler_save(units, between == SAVE ? SIZE_MAX : 0);
            cr_assert(between < EVICT || assembler_size(units) == 0);
            if (between == RESTART) {
                assembler_free(units);
                units = restart(&rig);
            }
        }
        cr_assert_str_eq(g_strchomp(rig.taken->str), cases[i / 4].want, "%s (%d): %s", cases[i / 4].why, between,
                         rig.taken->str);
        cr_assert(assembler_count(units) == 0 && g_hash_table_size(rig.store) == 0, "%s leaves something",
                  cases[i / 4].why);
        rig_free(&rig);
    }
}

Test(assembler, a_unit_with_a_change_or_a_saved_chunk_missing_is_damage)
{
    for (int loses_chunk = 0; loses_chunk < 2; loses_chunk++) {
        struct rig rig = rig_new();
        struct error err;
        g_autoptr(assembler) units = restart(&rig);
        assert_ok(add_word(units, &rig, "A+a", 1, false, &err), err);
        assembler_save(units, 0);
        if (loses_chunk)
            g_hash_table_remove(rig.store, "A 1");
        else
            rig.changes['A']++;
        cr_assert_not(add_word(units, &rig, "A.", 2, false, &err));
        cr_assert_eq(err.kind, ERROR_DAMAGED);
        cr_assert_str_empty(rig.taken->str);
        rig_free(&rig);
    }
}
