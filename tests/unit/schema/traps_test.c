/* Mistakes that decoders of mainframe records are known to make. */
#include "schema/decoding.h"

DECODING_TEST(traps, packed_has_four_plus_signs_and_two_minus, VALUE("PIC S9(4)V9 COMP-3", "98 76 5A", "9876.5"),
              VALUE("PIC S9(4)V9 COMP-3", "98 76 5C", "9876.5"), VALUE("PIC S9(4)V9 COMP-3", "98 76 5E", "9876.5"),
              VALUE("PIC S9(4)V9 COMP-3", "98 76 5F", "9876.5"), VALUE("PIC S9(4)V9 COMP-3", "98 76 5B", "-9876.5"),
              VALUE("PIC S9(4)V9 COMP-3", "98 76 5D", "-9876.5"), VALUE("PIC S9(4)V9 COMP-3", "00 00 0D", "0.0"))

DECODING_TEST(traps, packed_with_even_digits_has_a_pad_nibble, VALUE("PIC 9(6) COMP-3", "09 87 65 4F", "987654"),
              VALUE("PIC S99V99 COMP-3", "04 32 1D", "-43.21"), INVALID("PIC 9(2) COMP-3", "14 2F"))

DECODING_TEST(traps, bad_packed_nibbles_are_invalid, INVALID("PIC S9(4)V9 COMP-3", "9A 76 5C"),
              INVALID("PIC S9(4)V9 COMP-3", "98 76 54"), INVALID("PIC 9(3) COMP-3", "12 3D"))

DECODING_TEST(traps, zoned_sign_is_over_the_last_digit, VALUE("PIC S99V9", "F7 F8 D9", "-78.9"),
              VALUE("PIC S99V9", "F7 F8 B9", "-78.9"), VALUE("PIC S99V9", "F7 F8 F9", "78.9"),
              VALUE("PIC S99V9", "F7 F8 C0", "78.0"), INVALID("PIC 99", "F2 C5"), INVALID("PIC S99", "C2 C5"))

DECODING_TEST(traps, ascii_zoned_keeps_its_overpunch,
              ROW("05 A PIC S99V9.", "34 35 7B", "{'a':45.0}", .options = {.codepage = "ASCII"}),
              ROW("05 A PIC S99V9.", "34 35 7D", "{'a':-45.0}", .options = {.codepage = "ASCII"}),
              ROW("05 A PIC S99V9.", "34 35 49", "{'a':45.9}", .options = {.codepage = "ASCII"}),
              ROW("05 A PIC S99V9.", "34 35 4B", "{'a':-45.2}", .options = {.codepage = "ASCII"}),
              ROW("05 A PIC S99V9.", "34 35 73", "{'a':-45.3}", .options = {.codepage = "ASCII"}),
              ROW("05 A PIC S99V9.", "34 35 53", "!zoned", .options = {.codepage = "ASCII"}))

DECODING_TEST(traps, only_a_separate_sign_takes_a_byte, VALUE("PIC S99 SIGN LEADING", "D4 F2", "-42"),
              VALUE("PIC S99 SIGN IS LEADING SEPARATE", "60 F4 F2", "-42"),
              VALUE("PIC S99 TRAILING SEPARATE CHARACTER", "F4 F2 4E", "42"),
              INVALID("PIC S99 SIGN TRAILING SEPARATE", "F4 F2 40"))

DECODING_TEST(traps, p_scales_and_takes_no_storage, VALUE("PIC SVPPP9(3) COMP-3", "78 9D", "-0.000789"),
              VALUE("PIC 99PPP", "F7 F8", "78000"), VALUE("PIC V9(3) COMP-3", "78 9F", "0.789"),
              VALUE("PIC PP9 COMP", "00 07", "0.007"))

DECODING_TEST(traps, binary_size_follows_the_digits, VALUE("PIC S9 COMP", "FF F9", "-7"),
              VALUE("PIC 9(5) COMP-4", "00 01 00 00", "65536"),
              VALUE("PIC S9(8)V99 BINARY", "FF FF FF FF FF FF FF 9B", "-1.01"))

DECODING_TEST(traps, native_binary_uses_every_bit, VALUE("PIC S99 COMP-5", "80 00", "-32768"),
              VALUE("PIC 99 COMP-5", "FF FF", "65535"),
              VALUE("PIC 9(10) COMP-5", "FFFFFFFFFFFFFFFF", "18446744073709551615"),
              VALUE("PIC S9(18) COMP", "8000000000000000", "-9223372036854775808"))

DECODING_TEST(traps, floats_are_hexadecimal, VALUE("COMP-1", "42 76 A0 00", "118.625"),
              VALUE("COMP-1", "C1 18 00 00", "-1.5"), VALUE("COMP-1", "7F FF FF FF", "7.2370051459731155e+75"),
              VALUE("COMP-2", "40 19 99 99 99 99 99 9A", "0.1"),
              VALUE("USAGE COMPUTATIONAL-2", "8000000000000000", "0"))

DECODING_TEST(traps, unset_decimals_are_not_zero, INVALID("PIC 9(3)", "404040"), INVALID("PIC 9(3)", "000000"),
              INVALID("PIC 9(3)", "FFFFFF"), INVALID("PIC S9(4)V9 COMP-3", "404040"),
              INVALID("PIC S9(4)V9 COMP-3", "000000"), INVALID("PIC S9(4)V9 COMP-3", "FFFFFF"),
              INVALID("PIC 9(3)", "F2 40 F9"))

DECODING_TEST(traps, the_same_bytes_are_numbers_in_binary, VALUE("PIC S9(4) COMP", "40 40", "16448"),
              VALUE("PIC S9(8) COMP", "00 00 00 00", "0"), VALUE("PIC S9(8) COMP-5", "FF FF FF FF", "-1"))

DECODING_TEST(traps, edited_symbols_take_bytes, VALUE("PIC $$,$$9.99CR", "5BF96BF8F7F64BF0F5C3D9", "-9876.05"),
              VALUE("PIC ZZZ9-", "4040F1F760", "-17"), VALUE("PIC XBXX", "D740D8D9", "'P QR'"))

DECODING_TEST(traps, a_comma_may_be_the_decimal_point,
              ROW("05 A PIC -99,99.", "60F0F76BF2F5", "{'a':-7.25}", .options = {.decimal_comma = TRUE}),
              VALUE("PIC -99,99", "60F0F76BF2F5", "-725"))

DECODING_TEST(traps, usage_and_sign_pass_down,
              ROW("05 G COMP-3. 10 H. 15 A PIC S9. 10 B PIC S9(3).", "7C 03 1D", "{'a':7,'b':-31}"),
              ROW("05 G SIGN LEADING SEPARATE. 10 A PIC S9. 10 B PIC 9. 10 C PIC S9 SIGN TRAILING.", "60 F1 F2 D3",
                  "{'a':-1,'b':2,'c':-3}"))

DECODING_TEST(traps, sync_inserts_slack,
              ROW("05 A PIC X. 05 B PIC 9(4) COMP SYNC. 05 C PIC 9(10) COMP SYNC. 05 D PIC X. 05 E COMP-2 SYNC.",
                  "C1 EE 0005 0000000000000006 C4 EEEEEE 4110000000000000", "{'a':'A','b':5,'c':6,'d':'D','e':1}"))

DECODING_TEST(traps, sync_pads_each_entry,
              ROW("01 R. 05 T OCCURS 2. 10 N PIC 9(5) COMP SYNC. 10 F PIC X. 05 Z PIC X.",
                  "00000008 D7 EEEEEE 00000009 D8 EEEEEE E9", "{'t':[{'n':8,'f':'P'},{'n':9,'f':'Q'}],'z':'Z'}"))

#define COUNTED "05 N PIC 9. 05 T PIC X OCCURS 0 TO 4 DEPENDING ON N. 05 Z PIC S9 COMP-3."
DECODING_TEST(traps, fields_move_with_a_count, ROW(COUNTED, "F3 D7 D8 D9 5D", "{'n':3,'t':['P','Q','R'],'z':-5}"),
              ROW(COUNTED, "F0 5C", "{'n':0,'t':[],'z':5}"),
              ROW(COUNTED, "F5 D7 D7 D7 D7 5C", "!field N (9) at offset 0 is outside the range"))

#define OVERLAID "05 A PIC X. 05 B REDEFINES A PIC S9 COMP-3. 05 C REDEFINES A PIC XX. 05 D PIC X."
DECODING_TEST(traps, what_follows_the_longest_redefinition, ROW(OVERLAID, "D7 D8 D9", "{'a':'P','d':'R'}"),
              ROW(OVERLAID, "D7 D8 D9", "{'c':'PQ','d':'R'}", .options = {.columns = LIST("C,D")}))

#define TWO_RECORDS "01 H. 05 HK PIC X. 05 HN PIC 9. 01 D. 05 DK PIC X. 05 DT PIC X."
DECODING_TEST(traps, records_overlay_each_other, ROW(TWO_RECORDS, "C8 F7", "{'hk':'H','hn':7}"),
              ROW(TWO_RECORDS, "C4 E7", "{'dk':'D','dt':'X'}", .options = {.record = "D"}),
              ROW(TWO_RECORDS, "C8 F7 C4 E7", "!layout has only 2"))

#define RENAMED                                                                                                        \
    "01 R. 05 A PIC X. 88 OK VALUES 'P' THRU 'R', 'Z'. 05 B PIC 9. 05 C PIC X. 66 AB RENAMES A THRU B. 66 BB RENAMES " \
    "B."
DECODING_TEST(traps, levels_66_and_88_take_no_storage, ROW(RENAMED, "D7 F3 E7", "{'a':'P','b':3,'c':'X'}"),
              ROW(RENAMED, "D7 F3 E7", "{'ab':'P3','bb':3}", .options = {.columns = LIST("AB,BB")}))

DECODING_TEST(traps, repeated_names_are_told_apart,
              ROW("05 OLD. 10 MM PIC 9. 05 FILLER PIC X. 05 NEW. 10 MM PIC 9. 05 FILLER. 10 K PIC X.", "F1 60 F2 D2",
                  "{'old_mm':1,'new_mm':2,'k':'K'}"))

DECODING_TEST(traps, only_columns_8_to_72_are_code,
              ROW("FIX 07 01  R.                                                           PIC X(9)\n"
                  "000020*    05 GONE PIC X(5).                                            00000020\n"
                  "000030/    05 GONE PIC X(5).                                            \n"
                  "000040     05 A                                                 PIC 9(3)99999999\n"
                  "000050        .                                                         05 B.\n",
                  "F1 F2 F3", "{'a':123}"))

DECODING_TEST(traps, a_hyphen_continues_a_word_or_literal,
              ROW("       05 A PIC X(2) VALUE 'NOT. 05 B PIC X.\n"
                  "      -    'YET'.\n"
                  "       05 NUM\n"
                  "      -    BER PIC 9(\n"
                  "      -    3).\n",
                  "40 40 F0 F0 F9", "{'a':'','number':9}"))

DECODING_TEST(traps, a_pc_adds_tabs_and_marks,
              ROW("\t05 A\tPIC X.\r\n"
                  "000020\r\n"
                  "\r\n"
                  "\t05 B PIC 9.\r\n"
                  "\032",
                  "E8 F8", "{'a':'Y','b':8}"))

DECODING_TEST(traps, low_values_in_text_lose_nothing, VALUE("PIC X(6)", "00 D7 00 D8 00 40", "'␀P␀Q'"),
              VALUE("PIC XX", "00 00", "''"))

DECODING_TEST(traps, code_pages_differ_in_punctuation,
              ROW("05 A PIC X(7).", "BA5A4F9F5FAD4A", "{'a':'[!|¤¬Ý¢'}", .options = {.codepage = "cp037"}),
              ROW("05 A PIC X(7).", "BA5A4F9F5FAD4A", "{'a':'Ý!|¤^[¢'}", .options = {.codepage = "Cp1047"}),
              ROW("05 A PIC X(7).", "BA5A4F9F5FAD4A", "{'a':'¬]!¤^Ý['}", .options = {.codepage = "500"}),
              ROW("05 A PIC X(7).", "BA5A4F9F5FAD4A", "{'a':'[!|€¬Ý¢'}", .options = {.codepage = "IBM01140"}),
              ROW("05 A PIC X(7).", "BA5A4F9F5FAD4A", "{'a':'¬Ü!¤^ÝÄ'}", .options = {.codepage = "ibm-273"}))

DECODING_TEST(traps, national_text_is_utf_16,
              ROW("05 A PIC N(5). 05 B PIC X.", "00C5 0073 D83D DE00 0020 C2", "{'a':'Ås😀','b':'B'}"),
              INVALID("PIC N", "D83D"))

DECODING_TEST(traps, only_mixed_text_has_shift_codes,
              ROW("05 A PIC G(3) DISPLAY-1.", "4566 4562 4040", "{'a':'本日'}", .options = {.codepage = "939"}),
              ROW("05 A PIC X(7).", "E7 0E 4566 0F E8 40", "{'a':'X本Y'}", .options = {.codepage = "939"}),
              ROW("05 A PIC X(3).", "E7 0E 45", "!not valid text", .options = {.codepage = "939"}),
              REFUSED("05 A PIC G.", "double-byte text, which code page IBM-037 does not have"))

/* The thirtieth, descriptor words, is in record_file_test.c. */
