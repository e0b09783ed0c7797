#include "schema/dbd.h"

#include "support/mapped.h"

TestSuite(dbd, .fini = scratch_remove);

static char *describe(const struct dbd *database)
{
    GString *text = g_string_new(database->name);
    for (size_t i = 0; i < database->segment_count; i++) {
        const struct dbd_segment *s = database->segments[i];
        g_string_append_printf(text, "\n%d %s level %d under %s, %zu-%zu%s%s, key %s%s of %zu, %s%s%s%s:", s->code,
                               s->name, s->level, s->parent != NULL ? s->parent->name : "-", s->min_length,
                               s->max_length, s->is_variable ? " variable" : "", s->is_logical_child ? " logical" : "",
                               s->key != NULL ? s->key->name : "-", s->key_is_unique ? " unique" : "",
                               s->concatenated_key_length, s->capture.log ? "L" : "", s->capture.data ? "D" : "",
                               s->capture.path ? "P" : "", s->capture.cascade ? "C" : "");
        for (size_t j = 0; j < s->field_count; j++)
            g_string_append_printf(text, " %s@%zu+%zu", s->fields[j]->name, s->fields[j]->offset, s->fields[j]->length);
    }
    return g_string_free(text, FALSE);
}

static const char shop[] =
    "SHOP\n"
    "1 CUST level 1 under -, 40-40, key CUSTNO unique of 3, LD: CUSTNO@0+3 FULL_NAME@3+10 OWES@13+4 SINCE@17+10 "
    "RATE@27+3\n"
    "2 ORDER level 2 under CUST, 5-18 variable, key ORDNO unique of 5, LDPC: ORDNO@2+2 LINES@4+1 ITEMS@5+12 SKU@5+2 "
    "QTY@7+2 STATE@17+1\n"
    "3 NOTE level 3 under ORDER, 8-8, key - of 5, DC: TEXT@0+8\n"
    "4 LINK level 2 under CUST, 12-12 logical, key PARTNO of 7, LC: PARTNO@0+4\n"
    "5 VIEW level 2 under CUST, 0-0, key - of 3, LD:";

Test(dbd, reads_the_same_however_it_was_saved)
{
    static const struct {
        const char *why, *old, *new, *front, *back;
    } forms[] = {
        {"as it is", "\n", "\n", "", ""},
        {"from Windows", "\n", "\r\n", "\xEF\xBB\xBF", "\x1A"},
        {"with old Mac line ends", "\n", "\r", "", ""},
        {"with tabs", "\n        ", "\n\t", "", ""},
        {"in lower case", "FIELD NAME=(CUSTNO,SEQ,U)", "field name=(custno,seq,u)", "", ""},
        {"with its marks moved", ",  X\n", ", X\n", "", ""},
        {"with a statement in column 1", "         FIELD NAME=TEXT", "FIELD NAME=TEXT", "", ""},
        {"inside its job", "a remark", "a r\xC3\xA9mark", "//GEN EXEC DBDGEN\n//SYSIN DD *\n", "/*\nrubbish"},
    };
    g_autofree char *original = NULL;
    cr_assert(g_file_get_contents(SHOP_DBD, &original, NULL, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        struct error err = {0};
        g_autoptr(GString) text = g_string_new(original);
        cr_assert_gt(g_string_replace(text, forms[i].old, forms[i].new, 0), 0, "%s", forms[i].why);
        g_string_append(g_string_prepend(text, forms[i].front), forms[i].back);
        g_autoptr(dbd) database = dbd_parse(bytes_of_text(text->str), "shop.dbd", &err);
        cr_assert_not_null(database, "%s: %s", forms[i].why, err.cause);
        g_autofree char *found = describe(database);
        cr_assert_str_eq(found, shop, "%s: %s", forms[i].why, found);
    }
}

#define HEAD " DBD NAME=D\n SEGM NAME=R,BYTES=9\n"

Test(dbd, names_the_place_of_a_mistake)
{
    static const struct {
        const char *source, *cause;
    } cases[] = {
        {"", "d: there is no DBD statement"},
        {"       01 RECORD.", "d:1:11: expected KEYWORD=VALUE"},
        {" SEGM NAME=R,BYTES=9", "d:1:2: expected the DBD statement"},
        {HEAD " DBD NAME=E", "d:3:2: a second DBD statement"},
        {HEAD " FEILD NAME=A", "d:3:2: \"FEILD\" is not a statement"},
        {HEAD " FIELD NAME=(A,SEQ,START=1", "d:3:13: this parenthesis is never closed"},
        {HEAD " FIELD NAME=A),START=1", "d:3:14: this parenthesis closes nothing"},
        {HEAD " FIELD NAME='A", "d:3:13: this quote is never closed"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2, TYPE=P", "d:3:30: the blank after this comma"},
        {HEAD " FIELD NAME=A,START=1,START=2", "d:3:23: START= is given twice"},
        {HEAD " FIELD NAME=A,BYTES=2", "d:3:2: FIELD lacks START="},
        {HEAD " FIELD NAME=A,START=0,BYTES=2", "d:3:15: START takes a number from 1"},
        {HEAD " FIELD NAME=A,START=9,BYTES=2", "d:3:23: field A ends at byte 10, but segment R has 9"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2,DATATYPE=LONG", "d:3:31: DATATYPE=LONG takes 8 bytes"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2,TYPE=Q", "d:3:31: TYPE=Q is not a type"},
        {HEAD " FIELD NAME=(A,SEQ,X),START=1,BYTES=2", "d:3:8: expected NAME=(A,SEQ,U)"},
        {HEAD " FIELD NAME=(A,SEQ),START=1,BYTES=2\n FIELD NAME=(B,SEQ),START=3,BYTES=2",
         "d:4:8: segment R already has"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2\n FIELD NAME=A,START=3,BYTES=2",
         "d:4:2: field A is already defined at line 3"},
        {HEAD " DFSMARSH PATTERN='x'", "d:3:2: DFSMARSH must come directly after its FIELD"},
        {HEAD " SEGM NAME=R,PARENT=R,BYTES=1", "d:3:7: segment R is already defined"},
        {HEAD " SEGM NAME=S,BYTES=1", "d:3:2: segment S would be a second root"},
        {HEAD " SEGM NAME=S,PARENT=X,BYTES=1", "d:3:14: parent X is neither"},
        {HEAD " SEGM NAME=S,PARENT=R,BYTES=(4,5)", "d:3:23: BYTES takes a number from 1 to 4"},
        {HEAD " SEGM NAME=LONGERTHAN8,PARENT=R,BYTES=1", "d:3:7: \"LONGERTHAN8\" is not a name"},
        {HEAD " SEGM NAME=((((((((((S))))))))))", "d:3:20: parentheses are nested"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2                                          X\n               TYPE=P",
         "d:4:16: these operands would be taken for a remark"},
        {HEAD " FIELD NAME=A,START=1,BYTES=2                                          X\n FIELD NAME=B",
         "d:3:72: text in column 72 continues"},
        {HEAD " FIELD NAME=A,START=1,                                                 X",
         "d:3:72: the statement is marked"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        cr_assert_null(dbd_parse(bytes_of_text(cases[i].source), "d", &err), "%s", cases[i].source);
        cr_assert_eq(err.kind, ERROR_CONFIG);
        assert_mentions(err.cause, cases[i].cause);
    }
}

Test(dbd, has_fifteen_levels_and_no_more)
{
    g_autoptr(GString) text = g_string_new(" DBD NAME=D\n");
    for (int level = 1; level <= 15; level++)
        g_string_append_printf(text, " SEGM NAME=S%d,PARENT=%s%d,BYTES=1\n FIELD NAME=(K,SEQ),START=1,BYTES=1\n", level,
                               level > 1 ? "S" : "", level - 1);
    mapped_write("d.dbd", text->str);
    g_autoptr(pipeline) loaded = mapped_load("ims", "t: {dbd: d.dbd, segment: s15}");
    const char *row = mapped_row(loaded->mappings[0], (struct source_record){RAW("abcdefghijklmno"), -1, RAW("o")});
    cr_assert(g_str_has_prefix(row, "k=a s2_k=b s3_k=c ") && g_str_has_suffix(row, " s14_k=n s15_segment_k=o"), "%s",
              row);
    cr_assert_eq(loaded->mappings[0]->key_count, 15);

    mapped_write("d.dbd", g_string_append(text, " SEGM NAME=S16,PARENT=S15,BYTES=1")->str);
    assert_refused("ims", "t: {dbd: d.dbd, segment: s15}", "d.dbd:32:16: a database has at most 15 levels");
}

Test(dbd, a_dedb_segment_of_one_length_is_fixed)
{
    struct error err = {0};
    g_autoptr(dbd) database = dbd_parse(
        RAW(" DBD NAME=D,ACCESS=DEDB\n AREA DD1=A\n SEGM NAME=R,BYTES=(9,9)\n SEGM NAME=S,PARENT=R,BYTES=(9,4)"), "d",
        &err);
    assert_ok(database != NULL, err);
    cr_assert(!database->segments[0]->is_variable && database->segments[1]->is_variable);
}

Test(dbd, its_own_fields_are_a_layout)
{
    g_autoptr(pipeline) loaded = mapped_load("ims", "o: {dbd: " SHOP_DBD ", segment: ORDER}, c: {dbd: " SHOP_DBD
                                                    ", segment: CUST, fields: {NM: {name: who}}}");
    struct source_record customer = {RAW("\x00\x04\x2C"), -1,
                                     RAW("\x00\x04\x2C"
                                         "Ada       "
                                         "\x00\x12\x34\x5D"
                                         "02.03.2026125unnamed...")};
    cr_assert_str_eq(mapped_row(loaded->mappings[0], customer),
                     "custno=42 who=Ada owes=-123.45 since=2026-03-02 rate=12.5");
    struct source_record order = {RAW("\x00\x04\x2C\x00\x07"), -1, RAW("\x00\x0E\x00\x07\x02xy\x00\x01zz\xFF\xFFP")};
    cr_assert_str_eq(
        mapped_row(loaded->mappings[1], order),
        "custno=42 ordno=7 lines=2 items=[{\"sku\":\"xy\",\"qty\":1},{\"sku\":\"zz\",\"qty\":-1}] state=P");
    order.image = RAW("\x00\x05\x00\x07\x00");
    cr_assert_str_eq(mapped_row(loaded->mappings[1], order), "custno=42 ordno=7 lines=0 items=[] state=null");
    assert_refused("ims", "v: {dbd: " SHOP_DBD ", segment: VIEW}", "logical view");
}
