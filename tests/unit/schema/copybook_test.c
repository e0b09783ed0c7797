#include "schema/decoding.h"

#define SOURCE(text) ROW(text, "D7 F4 F2", "{'a':'P','b':42}")

DECODING_TEST(copybook, reads_source_as_people_keep_it,
              SOURCE("01 r.\n"
                     "  05 a pic x. *> the first\n"
                     "* 05 gone pic x.\n"
                     "  05 b picture is 99."),
              SOURCE("\uFEFF       01 R.\r"
                     "       05 A PIC X.\r"
                     "       05 B PIC 99.\r"),
              SOURCE("      01 R.\n"
                     "     *    05 GONE PIC X.\n"
                     "       *  05 GONE PIC X.\n"
                     "* A note\n"
                     "       05 A PIC X.\n"
                     "       05 B PIC 99."),
              SOURCE("       05 A PIC X.\n"
                     "      D05 GONE PIC X.\n"
                     "*CR123 05 B PIC 99."),
              SOURCE("       EJECT\n"
                     "       05 A PIC X.\n"
                     "       SKIP2.\n"
                     "       TITLE 'B. 05'\n"
                     "       05 B\n"
                     "       SKIP1\n"
                     "       PIC 99."),
              SOURCE("10     05 A\n20        PIC X.\n30     05 B PIC 99."),
              SOURCE("\t05 A PIC X.\n\t\t\t\t\t\t\t\t\t\t05 B PIC 99."),
              SOURCE("00000100 05 A PIC X.\n"
                     "00000200* A NOTE\n"
                     "00000300 05 B PIC 99."),
              SOURCE(" 000100 05 A PIC X.\n"
                     " 000200* A NOTE\n"
                     " 000300 05 B PIC 99."),
              SOURCE("00010 05 A PIC X.                                                      ABC00010\n"
                     "00020* A NOTE\n"
                     "00030 05 B PIC 99.                                                     ABC00030\n"),
              SOURCE("       05 A                                                             PIC X.\n"
                     "       05 B PIC                                                        99."),
              SOURCE("\t05 A\t\t\t\t\t\t\t\t\tPIC X.\n"
                     "\t05 B PIC 99."),
              SOURCE("       >>SOURCE FORMAT FREE\n"
                     "05 A PIC X; VALUE \"it\"\"s\".\n"
                     "05 B, PIC 9 (2)."),
              SOURCE("      * Größe in € \n"
                     "       05 A PIC X VALUE 'é'.                                            LABEL\n"
                     "       05\u00A0B PIC 99."),
              SOURCE("05 A PIC X.\n"
                     "88 ONE VALUES\n"
                     "10 20\n"
                     "30.\n"
                     "05 B PIC 99."),
              ROW("       05 B PIC 9(3)                                                    COMP-3\n"
                  "          VALUE 0.",
                  "04 2F", "{'b':42}"),
              REFUSED("       05 A PIC X.\n"
                      "*      05 B PIC X.",
                      "t.cpy:2:1: cannot tell whether this entry is commented out"))

DECODING_TEST(
    copybook, passes_over_what_is_no_entry,
    SOURCE("       FD IN-FILE RECORDING MODE IS F.\n"
           "       01 R. 05 A PIC X. 05 B PIC 99."),
    SOURCE("       EXEC SQL DECLARE T TABLE (A CHAR(1), B DECIMAL(2, 0))\n"
           "       END-EXEC.\n"
           "       01 R. 05 A PIC X. 05 B PIC 99."),
    ROW("IDENTIFICATION DIVISION. PROGRAM-ID. P. ENVIRONMENT DIVISION. SPECIAL-NAMES. DECIMAL-POINT IS COMMA.\n"
        "DATA DIVISION. WORKING-STORAGE SECTION.\n"
        "77 W PIC X(9).\n"
        "01 A PIC 9,9.\n"
        "PROCEDURE DIVISION. STOP RUN.",
        "F46BF2", "{'a':4.2}"))

DECODING_TEST(
    copybook, takes_every_clause_in_any_order,
    SOURCE("01 R IS GLOBAL EXTERNAL. 05 A JUST RIGHT VALUE ALL X'40' PIC A. 05 B VALUE IS -1.5E+2 USAGE IS DISPLAY PIC "
           "99 VOLATILE."),
    SOURCE("05 A PIC X. 88 Y VALUE 'A' THROUGH 'C' 'E','F' WHEN SET TO FALSE IS SPACE. 05 B PIC 99 DATE FORMAT YY."),
    ROW("05 T OCCURS 2 TIMES ASCENDING KEY IS K INDEXED BY I J. 10 K PIC 9. 10 PIC X.", "F1 40 F2 40",
        "{'t':[{'k':1},{'k':2}]}"),
    ROW("05 N PIC 9. 05 T PIC X OCCURS 1 TO UNBOUNDED DEPENDING N.", "F2 C1 C2", "{'n':2,'t':['A','B']}"),
    ROW("05 DATE PIC 9. 05 VALUE PIC 9. 05 INDEX PIC 9. 05 SIGN PIC 9. 05 COMP-3 PIC 9.", "F1F2F3F4 5F",
        "{'date':1,'value':2,'index':3,'sign':4}"),
    ROW("05 A POINTER. 05 B USAGE INDEX. 05 C PROCEDURE-POINTER.", "0000000A 0000000B 000000000000000C",
        "{'a':'0000000A','b':'0000000B','c':'000000000000000C'}"),
    ROW("05 G GROUP-USAGE NATIONAL. 10 A PIC N. 10 B PIC S9 SIGN LEADING SEPARATE. 10 C PIC Z9.",
        "0041 002D0037 00200038", "{'a':'A','b':-7,'c':8}"),
    ROW("05 A PIC U BYTE-LENGTH 3. 05 B PIC U USAGE UTF-8.", "C3A920 E282AC20", "{'a':'é','b':'€'}"),
    ROW("01 R SYNC. 05 A PIC X. 05 G. 10 B PIC 9 COMP.", "D7 EE 002A", "{'a':'P','b':42}"),
    SOURCE("05 G. 20 A PIC X. 10 B PIC 99."), SOURCE("05 G REDEFINES OUTSIDE. 10 A PIC X. 10 B PIC 99."),
    ROW("05 :TAG:-A PIC X. 05 1ST#B PIC X.", "D7 D8", "{'tag_a':'P','1st#b':'Q'}"),
    SOURCE("REPLACE ==(N)== BY ==(2)== LEADING ==X-== BY ====.\n"
           "05 X-A PIC X. 05 X-B PIC 9(N). REPLACE OFF."))

DECODING_TEST(copybook, reads_numbers_to_their_limits,
              VALUE("PIC S9(29)V99 COMP-3", "9999999999999999999999999999999D", "-99999999999999999999999999999.99"),
              VALUE("PIC 9(38)", "F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9F9",
                    "99999999999999999999999999999999999999"),
              VALUE("PIC SV9(31)", "F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0F0D1",
                    "-0.0000000000000000000000000000001"),
              VALUE("PIC 9(4) COMP-6", "12 34", "1234"), VALUE("PIC 9(6) COMP-X", "01 00 00", "65536"),
              VALUE("PIC 9(3) BLANK WHEN ZERO", "404040", "0"), VALUE("PIC +9.99E+99", "60F14BF2F5C54EF0F2", "-125"),
              VALUE("PIC -9V9E-99", "40F1F5C560F0F1", "0.15"), INVALID("PIC +9.9E+99", "4EF14BE7C54EF0F2"))

DECODING_TEST(copybook, reads_edited_numbers_strictly, VALUE("PIC $$,$$9.99", "404040405BF54BF0F0", "5.00"),
              VALUE("PIC $$,$$9.99", "40405BF1F2F34BF0F0", "123.00"), VALUE("PIC --,--9", "404060F1F2F3", "-123"),
              VALUE("PIC ++9", "404EF7", "7"), VALUE("PIC $**,**9.99DB", "5B5C5C5C5CF1F24BF3F0C4C2", "-12.30"),
              VALUE("PIC ZZ.ZZ", "4040404040", "0.00"), VALUE("PIC ZZ.ZZ", "40404BF0F5", "0.05"),
              VALUE("PIC **.**", "5C5C4B5C5C", "0.00"), VALUE("PIC 9999/99/99", "F2F0F2F661F0F361F0F2", "20260302"),
              VALUE("PIC 99B990", "F1F240F3F4F0", "1234"), VALUE("PIC +ZZ9V99", "604040F1F0F5", "-1.05"),
              VALUE("PIC\n          **.**", "5C F7 4B F5 F0", "7.50"),
              VALUE("PIC 999-99-9999", "F1F2F360F4F560F6F7F8F9", "'123-45-6789'"), INVALID("PIC ZZ9", "404040"),
              INVALID("PIC ZZ9", "F140F2"), INVALID("PIC ZZ9.99", "F1F24BF54040"), INVALID("PIC Z9CR", "F1F2C4C2"),
              INVALID("PIC +99", "5CF1F2"), INVALID("PIC Z,ZZ9.99", "F14BF2F3F46BF5F0"), INVALID("PIC --9", "6060F1"))

DECODING_TEST(
    copybook, gives_the_place_of_a_fault,
    REFUSED("       05 A PIC X(2)\n"
            "       05 B PIC X.",
            "t.cpy:2:8: expected a clause or the period that ends the entry, but found \"05\" The entry on line 1"),
    REFUSED("05 A PIC 9 VALUE 0\n"
            "05 B PIC X.",
            "t.cpy:2:1: expected a clause"),
    REFUSED("05 A PIC S9(5)", "the end of the file"), REFUSED("05 A PIC 9Q.", "t.cpy:1:10: cannot read picture \"9Q\""),
    REFUSED("05 A PIC X(0).", "above 0"), REFUSED("05 A PIC 9V9V9.", "more than one decimal point"),
    REFUSED("05 A PIC Z.ZZ9,99.", "DECIMAL-POINT IS COMMA"), REFUSED("05 A PIC 9P9.", "P must stand"),
    REFUSED("05 A PIC 9S.", "S must come first"), REFUSED("05 A PIC X COMP-3.", "does not suit its usage"),
    REFUSED("05 A PIC 9 COMP-7.", "t.cpy:1:12:"), REFUSED("05 A PIC X PIC 9.", "two PIC clauses"),
    REFUSED("05 A.", "neither a picture nor items"),
    REFUSED("05 A PIC X.\n"
            "  10 B PIC X.",
            "t.cpy:2:3: B cannot lie under A"),
    REFUSED("05 A PIC X. 55 B PIC X.", "expected a level number"),
    REFUSED("05 A PIC X VALUE 'OPEN.\n"
            "05 B PIC X.",
            "t.cpy:1:18: this literal is never closed"),
    REFUSED("05 A PIC X. 05 B PIC X. 05 C REDEFINES A PIC X.", "not the item before it"),
    REFUSED("05 T PIC X OCCURS 1 TO 5 DEPENDING ON N. 05 Z PIC X.", "not an earlier item"),
    REFUSED("05 N PIC X. 05 T PIC X OCCURS 5 DEPENDING ON N.", "not a whole number"),
    REFUSED("05 T PIC X OCCURS 1 TO 5.", "needs DEPENDING ON"),
    REFUSED("05 G OCCURS 2. 10 N PIC 9. 05 T PIC X OCCURS 5 DEPENDING ON N.", "lies in another table"),
    REFUSED("      * Nothing.", "no data items"), REFUSED("COPY ABSENT.", "t.cpy:1:6: cannot find copybook ABSENT"),
    REFUSED(">>IF X\n"
            "05 A PIC X.",
            "conditional compilation"),
    REFUSED("\x40\xF0\xF5\x40\xC1\x40\xD7\xC9\xC3\x40\xE7\x4B", "is in EBCDIC"))

DECODING_TEST(copybook, refuses_what_passes_a_limit, REFUSED("05 A PIC 9(39).", "38 digits"),
              REFUSED("05 A PIC X(99999999999999999999).", "16 MiB"),
              REFUSED("05 A PIC X(9999999) OCCURS 9999999.", "16 MiB"),
              REFUSED("05 A OCCURS 2000. 10 B PIC X OCCURS 2000.", "1000000 values"))

static void expect_refused(const char *start, const char *each, int count, const char *end, const char *want)
{
    g_autoptr(GString) source = g_string_new(start);
    for (int i = 1; i <= count; i++)
        g_string_append_printf(source, each, i);
    g_string_append(source, end);
    expect_decodings(&(struct decoding)ROW(source->str, "", want), 1);
}

Test(copybook, refuses_too_many_of_anything)
{
    expect_refused("", "%02d G OCCURS 1.\n", COPYBOOK_MAX_TABLE_DEPTH + 1, "49 A PIC X.", "!OCCURS nests deeper");
    expect_refused("", "05 A%d PIC X.\n", COPYBOOK_MAX_ITEMS, "", "!limit of 50000 items");
    expect_refused("", "05 A%d PIC X OCCURS 2.\n", COPYBOOK_MAX_TABLES + 1, "", "!limit of 2000 tables");
    g_autofree char *long_word = g_strnfill(100000, 'W');
    g_autofree char *replace = g_strdup_printf("REPLACE ==A== BY ==%s==.\n", long_word);
    expect_refused(replace, "05 A %d\n", 1000, "", "!limit of 8 MiB");
}

Test(copybook, finds_items_by_qualified_name)
{
    g_autoptr(layout) record = layout_of("01 R. 05 OLD. 10 DUE-MM PIC 99. 05 NEW. 10 DUE-MM PIC S9(3) COMP-3.");
    const struct item *item = item_of(record, "due_mm in new of r");
    cr_assert(item->offset == 2 && item->length == 2 && item->kind == ITEM_PACKED);
    cr_assert_eq(item_of(record, "NEW.DUE-MM"), item);
    struct error err = {0};
    cr_assert_null(layout_find(record, "DUE-MM", &err));
    cr_assert_str_eq(err.hint, "Say which, such as \"DUE-MM OF OLD\" or \"DUE-MM OF NEW\".");
    cr_assert_null(layout_find(record, "DEU-MM", &err));
    cr_assert_str_eq(err.hint, "Did you mean DUE-MM?");
}
