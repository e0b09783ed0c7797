#include "support/mapped.h"

TestSuite(mapping, .fini = scratch_remove);

#define ACCOUNT "01 R. 05 K. 10 KIND PIC X. 10 NO PIC 99. 05 STATE PIC X. 05 AMT PIC 9V9. 05 DAY PIC X(8)."
#define T "t: {dataset: D, copybook: c.cpy, "

static struct source_record before(const char *image)
{
    return (struct source_record){.image = bytes_of_text(image)};
}

static struct source_record bare(const char *key, int32_t start)
{
    return (struct source_record){bytes_of_text(key), start, {0}};
}

Test(mapping, columns_keep_the_key)
{
    g_autoptr(pipeline) loaded =
        mapped_data_set(ACCOUNT, "key: k, columns: [day, Amt, no], fields: {DAY: {date: '%Y%m%d', name: d}}");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "A07x1220260302"), "kind=A d=2026-03-02 amt=1.2 no=7");
    cr_assert_str_eq(mapped_key(loaded->mappings[0], before("A07x??????????")), "kind=A no=7");
    cr_assert_str_eq(mapped_key(loaded->mappings[0], bare("A07", 0)), "kind=A no=7");
}

Test(mapping, refuses_rules_that_blur_a_key)
{
    mapped_write_copybook("c.cpy", ACCOUNT);
    assert_refused("cics", T "key: K, fields: {NO: {redact: true}}}", "NO is part of the key, so \"redact\"");
    assert_refused("cics", T "key: NO, fields: {K: {drop: true}}}", "NO is part of the key, so \"drop\"");
    assert_refused("cics", T "key: K, fields: {NO: {if_invalid: set-zero}}}", "so \"if_invalid\"");
    assert_refused("cics", T "key: NO, fields: {K: {bytes: true}}}", "read as one field");
    assert_refused("cics", T "key: NO, organization: esds}", "contradicts");
    assert_refused("cics", T "key: NOPE}", "no field \"NOPE\"");
    assert_refused("cics", T "key: K, fields: {amt: {name: a}, AMT OF R: {name: b}}}", "two entries");
    mapped_write_copybook("c.cpy", "01 R. 05 N PIC 9. 05 T PIC X OCCURS 0 TO 3 DEPENDING ON N. 05 Z PIC X.");
    assert_refused("cics", T "key: T}", "it is in an OCCURS table");
    assert_refused("cics", T "key: Z}", "its place changes");
}

Test(mapping, a_rule_on_the_whole_record_mends_all_but_the_key)
{
    g_autoptr(pipeline) loaded = mapped_data_set(ACCOUNT, "key: K, fields: {R: {if_invalid: set-zero}}");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "A07x??        "), "kind=A no=7 state=x amt=0.0 day=");
    const char *row = mapped_text_row(loaded->mappings[0], "A??x12        ");
    assert_mentions(row, "invalid: field NO");
    assert_mentions(row, "part of the key");

    struct error err = {0};
    struct value values[5];
    g_autoptr(mapping_decoder) decoder = mapping_decoder_new(loaded->mappings[0], &err);
    struct source_record record = before("A07x??        ");
    mapping_decode(decoder, &record, values, &err);
    mapping_decode_key(decoder, &record, values, &err);
    mapping_decode(decoder, &record, values, &err);
    cr_assert_eq(mapping_decoder_take_mended(decoder), 2);
    cr_assert_eq(mapping_decoder_take_mended(decoder), 0);
}

Test(mapping, a_date_in_a_key_is_never_null)
{
    g_autoptr(pipeline) loaded = mapped_data_set(ACCOUNT, "key: DAY, columns: DAY, fields: {DAY: {date: '%Y%m%d'}}");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "A07x1220260302"), "day=2026-03-02");
    assert_mentions(mapped_text_row(loaded->mappings[0], "A07x1200000000"), "invalid: key column day is blank or zero");
}

Test(mapping, says_when_a_filter_cannot_be_told)
{
    g_autoptr(pipeline) loaded = mapped_data_set(ACCOUNT, "key: NO, where: {KIND: [A, B], AMT: {not: 1.20}}");
    const struct mapping *mapping = loaded->mappings[0];
    cr_assert_str_eq(mapped_text_row(mapping, "C??"), "filtered");
    cr_assert_str_eq(mapped_text_row(mapping, "B07x12        "), "filtered");
    cr_assert_str_eq(mapped_key(mapping, before("B07x13        ")), "no=7");
    cr_assert_str_eq(mapped_key(mapping, before("B07x??        ")), "unsure no=7");
    cr_assert_str_eq(mapped_key(mapping, bare("B07", 0)), "unsure no=7");
    cr_assert_str_eq(mapped_key(mapping, bare("C07", 0)), "filtered");
    cr_assert_str_eq(mapped_key(mapping, bare("??", 1)), "filtered", "no row can have an invalid key");
    assert_mentions(mapped_key(mapping, bare("7x", 2)), "the log gives only this record's key, 2 bytes at offset 2");
    assert_mentions(mapped_key(mapping, bare("1234", -1)), "only this record's address");
}

Test(mapping, a_data_set_with_no_key_fields_goes_by_address)
{
    static const struct {
        const char *settings, *row;
        bool unknown;
    } cases[] = {{"", "rba=258 rec_rrn=A", true},
                 {"key: RBA", "rba=258 rrn=A", false},
                 {"organization: RRDS", "rrn=258 rec_rrn=A", false}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(pipeline) loaded = mapped_data_set("01 REC. 05 RRN PIC X.", cases[i].settings);
        const struct mapping *mapping = loaded->mappings[0];
        cr_assert(mapping->identity == IDENTITY_ADDRESS && mapping->address_unknown == cases[i].unknown);
        cr_assert_str_eq(mapped_row(mapping, (struct source_record){RAW("\0\0\1\2"), -1, RAW("A")}), cases[i].row);
        assert_mentions(mapped_row(mapping, (struct source_record){RAW("A"), 0, RAW("A")}), "is a KSDS");
    }
}

Test(mapping, a_record_of_another_length_needs_saying_so)
{
    g_autoptr(pipeline) fixed = mapped_data_set(ACCOUNT, "key: K");
    assert_mentions(mapped_text_row(fixed->mappings[0], "A07x"), "recfm: V");
    assert_mentions(mapped_text_row(fixed->mappings[0], "A07x1220260302more"), "record_length");
    g_autoptr(pipeline) loose = mapped_data_set(ACCOUNT, "key: K, recfm: VB, record_length: 18");
    cr_assert_str_eq(mapped_text_row(loose->mappings[0], "A07x"), "kind=A no=7 state=x amt=null day=null");
    cr_assert_str_eq(mapped_text_row(loose->mappings[0], "A07x1220260302more"),
                     "kind=A no=7 state=x amt=1.2 day=20260302");
    assert_mentions(mapped_text_row(loose->mappings[0], "A"), "its key fields end at byte 3");
}

Test(mapping, the_key_picks_among_records)
{
    g_autoptr(pipeline) loaded = mapped_data_set("01 H. 05 HT PIC XX. 01 D. 05 DK PIC X. 05 DV PIC 9.", "key: DK");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "a1"), "dk=a dv=1");
}

static void write_tree(void)
{
    mapped_write("d.dbd", " DBD NAME=DB\n"
                          " SEGM NAME=TOP,BYTES=6\n FIELD NAME=(ID,SEQ),START=2,BYTES=4\n"
                          " SEGM NAME=MID,PARENT=TOP,BYTES=3\n FIELD NAME=(ID,SEQ),START=1,BYTES=2,TYPE=P\n"
                          " SEGM NAME=LOW,PARENT=MID,BYTES=2\n FIELD NAME=(LK,SEQ),START=1,BYTES=1\n"
                          " SEGM NAME=MEMO,PARENT=TOP,BYTES=(9,3)\n"
                          " SEGM NAME=LINE,PARENT=MEMO,BYTES=2\n FIELD NAME=(LK,SEQ),START=1,BYTES=1\n");
    mapped_write_copybook("low.cpy", "01 LOW. 05 ID PIC X. 05 V PIC X.");
}

#define TOP "top: {dbd: d.dbd, segment: TOP, copybook: top.cpy"
#define LOW "low: {dbd: d.dbd, segment: LOW, copybook: low.cpy}, "

Test(mapping, dependents_start_with_their_ancestors_keys)
{
    static const struct {
        const char *why, *copybook, *rules, *top, *low;
    } cases[] = {
        {"several fields, renamed", "01 T. 05 A PIC X. 05 B PIC 99. 05 C PIC XX. 05 D PIC X.",
         ", columns: D, fields: {C: {name: sub}}", "b=12 sub=cd d=z", "b=12 sub=cd id=5 low_id=k v=v"},
        {"a field that the key cuts", "01 T. 05 A PIC XXX. 05 C PIC XX. 05 D PIC X.", "", "id=12 a=a12 c=cd d=z",
         "id=12 c=cd mid_id=5 low_id=k v=v"},
        {"a FILLER in the key", "01 T. 05 A PIC X. 05 B PIC 9. 05 FILLER PIC S9. 05 C PIC XXX.", "",
         "id=326364 a=a b=1 c=cdz", "b=1 id=326364 mid_id=5 low_id=k v=v"},
    };
    write_tree();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        mapped_write_copybook("top.cpy", cases[i].copybook);
        g_autofree char *mappings = g_strconcat(LOW TOP, cases[i].rules, "}", NULL);
        g_autoptr(pipeline) loaded = mapped_load("ims", mappings);
        const char *row = mapped_row(loaded->mappings[0], (struct source_record){RAW("12cd"), -1, RAW("a12cdz")});
        cr_assert_str_eq(row, cases[i].top, "%s: %s", cases[i].why, row);
        row = mapped_row(loaded->mappings[1], (struct source_record){RAW("12cd\x00\x5Ck"), -1, RAW("kv")});
        cr_assert_str_eq(row, cases[i].low, "%s: %s", cases[i].why, row);
    }
}

Test(mapping, reads_a_concatenated_key_level_by_level)
{
    write_tree();
    g_autoptr(pipeline) loaded = mapped_load("ims", LOW "line: {dbd: d.dbd, segment: LINE}");
    const struct mapping *low = loaded->mappings[0];
    cr_assert(low->identity == IDENTITY_FIELDS && loaded->mappings[1]->identity == IDENTITY_NONE);
    cr_assert_str_eq(low->levels[1].source, "DB/MID");
    cr_assert(low->level_count == 3 && low->levels[1].key_length == 6 && low->levels[1].key_columns == 2);
    cr_assert_str_eq(mapped_key(low, (struct source_record){RAW("12cd\x00\x5Ck"), -1, {0}}),
                     "id=12cd mid_id=5 low_id=k");
    assert_mentions(mapped_key(low, bare("12cdk", -1)), "has 5 bytes, but the DBD makes it 7");
    assert_mentions(mapped_key(low, bare("12cd??k", -1)), "not valid packed decimal");

    struct error err = {0};
    struct value values[4] = {0};
    g_autoptr(mapping_decoder) decoder = mapping_decoder_new(low, &err);
    assert_ok(mapping_decode_ancestor(decoder, 1, RAW("12cd\x00\x5C"), values, &err), err);
    cr_assert(bytes_equal(values[0].bytes, RAW("12cd")) && values[1].number == 5);
}

Test(mapping, holds_a_copybook_to_its_segment)
{
    write_tree();
    mapped_write_copybook("top.cpy", "01 T. 05 A PIC X. 05 K PIC X(4). 05 B PIC XX.");
    assert_refused("ims", TOP "}", "describes 7 bytes, but the DBD gives segment TOP 6");
    mapped_write_copybook("top.cpy", "01 T. 05 A PIC XXX.");
    assert_refused("ims", TOP "}", "describes 3 bytes");
    assert_refused("ims", "m: {dbd: d.dbd, segment: MEMO, copybook: top.cpy}", "seems to lack its length field");
    assert_refused("ims", "m: {dbd: d.dbd, segment: MEMO}", "needs the setting \"copybook\"");

    mapped_write_copybook("top.cpy", "01 T. 05 A PIC X. 05 K PIC X(4).");
    g_autoptr(pipeline) loaded = mapped_load("ims", TOP "}");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "a12cd "), "a=a k=12cd");
    assert_mentions(mapped_text_row(loaded->mappings[0], "a12cdz"), "invalid: the record is 6 bytes long");
    mapped_write_copybook("top.cpy", "01 T. 05 A PIC XXX. 05 B PIC XXX.");
    assert_refused("ims", TOP ", fields: {A: {redact: true}}}", "it is the key of segment TOP");
}
