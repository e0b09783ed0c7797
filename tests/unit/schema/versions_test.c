#include "schema/versions/versions.h"
#include "support/mapped.h"

TestSuite(versions, .fini = scratch_remove);

#define FROM "from: '2026-03-02T03:00:00Z', copybook: new.cpy"

/* Both records start with the key, K. */
static char *two_layouts(const char *old, const char *new, const char *settings, const char *layout_settings)
{
    g_autofree char *first = g_strconcat("01 R. 05 K PIC X. ", old, ".", NULL);
    g_autofree char *second = g_strconcat("01 R. 05 K PIC X. ", new, ".", NULL);
    mapped_write_copybook("old.cpy", first);
    mapped_write_copybook("new.cpy", second);
    return g_strdup_printf("t: {dataset: D, key: K, copybook: old.cpy, layouts: [{" FROM ", %s}], %s}", layout_settings,
                           settings);
}

Test(versions, each_kind_of_change_is_judged)
{
    static const struct {
        const char *old, *new;
        unsigned fate; /* of the first column that it touches */
    } cases[] = {
        {"05 A PIC X(2)", "05 A PIC XX. 05 FILLER PIC X", 0},
        {"05 A PIC X", "05 FILLER PIC X. 05 A PIC X", COLUMN_MOVED},
        {"05 A PIC X", "05 A PIC X(2)", COLUMN_WIDENED},
        {"05 A PIC X(2)", "05 A PIC X", COLUMN_NARROWED},
        {"05 A PIC X(2)", "05 A PIC N(2)", COLUMN_RECODED},
        {"05 A PIC X(2)", "05 A PIC 99", COLUMN_RETYPED},
        {"05 A PIC S9(5)", "05 A PIC S9(5) COMP-3", COLUMN_RECODED},
        {"05 A PIC S9(4) COMP", "05 A PIC S9(4) COMP-3", COLUMN_RECODED},
        {"05 A PIC S9(5)", "05 A PIC 9(6)", COLUMN_NARROWED},
        {"05 A PIC 9(5)V9", "05 A PIC 9(5)V99", COLUMN_WIDENED},
        {"05 A PIC 9(5)V9", "05 A PIC 9(4)V99", COLUMN_NARROWED},
        {"05 A PIC 9(5)V9", "05 A PIC 9(9)", COLUMN_NARROWED},
        {"05 A PIC X OCCURS 2", "05 A PIC X OCCURS 3", COLUMN_RESHAPED},
        {"05 A PIC X OCCURS 3", "05 A PIC X OCCURS 2", COLUMN_NARROWED},
        {"05 A PIC X", "05 FILLER PIC X", COLUMN_DROPPED},
        {"05 FILLER PIC X", "05 A PIC X", COLUMN_ADDED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *mappings = two_layouts(cases[i].old, cases[i].new, "", "");
        g_autoptr(pipeline) loaded = mapped_load("cics", mappings);
        const struct layout_change *change = loaded->mappings[0]->versions[1]->change;
        cr_expect_eq(change->column_count > 0 ? change->columns[0].fate : 0, cases[i].fate, "%s", cases[i].new);
        cr_expect_eq(change->unsafe != NULL, (cases[i].fate & COLUMN_UNSAFE) != 0, "%s", cases[i].new);
    }
}

Test(versions, a_version_holds_from_its_very_time_and_gives_the_tables_columns)
{
    g_autofree char *mappings = two_layouts("05 A PIC X. 05 B PIC X", "05 C PIC X. 05 BEE PIC X",
                                            "fields: {A: {name: a1}, BEE: {name: b}}", "");
    g_autoptr(pipeline) loaded = mapped_load("cics", mappings);
    const struct mapping *first = loaded->mappings[0], *second = first->versions[1];
    cr_assert_eq(mapping_at(first, second->from - 1), first);
    cr_assert_eq(mapping_at(first, second->from), second);
    cr_assert_str_eq(mapped_text_row(first, "kab"), "k=k a1=a b=b");
    cr_assert_str_eq(mapped_text_row(second, "kcb"), "k=k a1=null b=b c=c");
}

Test(versions, wrong_settings_are_refused)
{
    static const struct {
        const char *new, *settings, *layout_settings, *cause;
    } cases[] = {
        {"05 A PIC X. 05 N PIC 9V9", "", "backfill: {N: 10}", "does not fit N"},
        {"05 A PIC X. 05 N PIC 9V9", "", "backfill: {N: 1.25}", "does not fit N"},
        {"05 A PIC X. 05 N PIC 9V9", "", "backfill: {N: -1}", "does not fit N"},
        {"05 A PIC X. 05 N PIC X", "", "backfill: {N: ab}", "does not fit N"},
        {"05 A PIC X. 05 N PIC X", "fields: {N: {bytes: true}}", "backfill: {N: F}", "does not fit N"},
        {"05 A PIC X. 05 N PIC 9(8)", "fields: {N: {date: '%Y%m%d'}}", "backfill: {N: 2026-02-30}", "does not fit N"},
        {"05 A PIC X. 05 N PIC X", "", "backfill: {A: a}", "no column that this layout adds"},
        {"05 A PIC X. 05 N PIC X", "", "backfill: {M: a}", "no field \"M\""},
        {"05 A PIC X", "columns: [A, M]", "", "no field \"M\""},
        {"05 B PIC X", "columns: [A]", "", "none of the fields"},
        {"05 B PIC X", "where: {A: a}", "", "no field \"A\""},
        {"05 B PIC X", "fields: {A: {redact: true}}", "", "nothing would be blanked"},
        {"05 A PIC X", "", "}, {" FROM, "not later than"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *mappings =
            two_layouts("05 A PIC X", cases[i].new, cases[i].settings, cases[i].layout_settings);
        assert_refused("cics", mappings, cases[i].cause);
    }
}

Test(versions, an_image_is_blanked_under_each_layout_that_it_may_be_in)
{
    static const struct {
        const char *why;
        bool is_later, is_before;
        const char *image, *blanked;
    } cases[] = {
        {"a later layout has no say", false, true, "ksa", "k a"},
        {"its length shows the old layout", true, true, "ksa", "k a"},
        {"its length shows the new one", true, true, "kabt", "kab "},
        {"it fits neither", true, true, "ksbtx", "k b x"},
        {"`from` is too late", false, false, "kabt", "k b "},
        {"`from` is too early", true, false, "ksa", "k a"},
    };
    g_autofree char *mappings =
        two_layouts("05 S PIC X. 05 A PIC X", "05 A PIC X. 05 B PIC X. 05 T PIC X",
                    "codepage: ISO-8859-1, fields: {S: {redact: true}, T: {redact: true}}", "removed: s");
    g_autoptr(pipeline) loaded = mapped_load("cics", mappings);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *image = g_strdup(cases[i].image);
        struct image_origin origin = {cases[i].is_later ? INT64_MAX : 0, cases[i].is_before, false};
        mapping_redact_at(loaded->mappings[0], origin, (uint8_t *)image, strlen(image));
        cr_expect_str_eq(image, cases[i].blanked, "%s: %s", cases[i].why, image);
    }
}

Test(versions, a_fingerprint_is_of_the_places_and_types_of_what_is_read)
{
    static const struct {
        const char *entries, *settings, *mismatch;
    } cases[] = {
        {"01 Q. 05 G. 10 K PIC X. 10 A PIC 99. 05 B PIC X.", "key: K, fields: {A: {name: z, text: true}}", NULL},
        {"01 R. 05 K PIC X. 05 A PIC 99. 05 B PIC 9(4).", "key: K", NULL},
        {"01 R. 05 K PIC X. 05 FILLER PIC 99.", "key: K", NULL},
        {"01 R. 05 K PIC X. 05 B PIC X. 05 A PIC 99.", "key: K, columns: B", NULL},
        {"01 R. 05 K PIC X. 05 B PIC X. 05 A PIC 99.", "key: K", "A has moved or changed type"},
        {"01 R. 05 K PIC X. 05 A PIC 9V9.", "key: K", "A has moved or changed type"},
        {"01 R. 05 K PIC X. 05 A PIC S99.", "key: K", "A has moved or changed type"},
        {"01 R. 05 K PIC X. 05 Z PIC 999.", "key: K", "a field has gone"},
    };
    g_autoptr(pipeline) first = mapped_data_set("01 R. 05 K PIC X. 05 A PIC 99. 05 B PIC X.", "key: K, columns: A");
    g_autofree char *fingerprint = mapping_fingerprint(first->mappings[0]);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(pipeline) edited = mapped_data_set(cases[i].entries, cases[i].settings);
        g_autofree char *mismatch = mapping_fingerprint_mismatch(edited->mappings[0], fingerprint);
        cr_expect_eq(g_strcmp0(mismatch, cases[i].mismatch), 0, "%s: %s", cases[i].entries, mismatch);
    }
}

Test(versions, a_parents_new_key_is_a_version_of_its_dependents)
{
    mapped_write("d.dbd", "         DBD   NAME=D,ACCESS=HDAM\n"
                          "         SEGM  NAME=P,PARENT=0,BYTES=3\n"
                          "         FIELD NAME=(PK,SEQ,U),START=1,BYTES=2\n"
                          "         SEGM  NAME=C,PARENT=P,BYTES=1\n"
                          "         FIELD NAME=(CK,SEQ,U),START=1,BYTES=1\n"
                          "         DBDGEN\n");
    static const char *const parents[] = {"01 R. 05 K PIC XX. 05 B PIC X.", "01 R. 05 K PIC 99. 05 A PIC X."};
    mapped_write_copybook("old.cpy", "01 R. 05 K PIC XX. 05 A PIC X.");
    for (size_t rekeys = 0; rekeys < G_N_ELEMENTS(parents); rekeys++) {
        mapped_write_copybook("new.cpy", parents[rekeys]);
        g_autoptr(pipeline) loaded = mapped_load(
            "ims",
            "c: {dbd: d.dbd, segment: C}, p: {dbd: d.dbd, segment: P, copybook: old.cpy, layouts: [{" FROM "}]}");
        cr_assert_eq(loaded->mappings[1]->version_count, 1 + rekeys);
        cr_assert_eq(mapping_generation(mapping_latest(loaded->mappings[1])), rekeys);
    }
}
