#include <unistd.h>

#include "schema/decoding.h"
#include "schema/record_file.h"

static char *records_in(const char *hex, struct record_file_options options)
{
    g_autoptr(GBytes) data = from_hex(hex);
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    cr_assert(
        g_file_set_contents_full(path, g_bytes_get_data(data, NULL), (gssize)g_bytes_get_size(data), 0, 0600, NULL));
    struct error err = {0};
    options.codepage = options.codepage != NULL ? options.codepage : codepage_find("037", &err);
    g_autoptr(record_file) file = record_file_open(path, &options, &err);
    unlink(path);
    g_autoptr(GString) found = g_string_new(NULL);
    for (struct bytes record; file != NULL && record_file_next(file, &record, &err);) {
        if (record.data == NULL)
            return g_strdup(found->str);
        g_autofree char *each = bytes_to_hex(record, SIZE_MAX);
        g_string_append_printf(found, "[%s]", each);
    }
    cr_expect_eq(err.kind, ERROR_DATA);
    return error_text(&err);
}

#define EXPECT_RECORDS(hex, want, ...)                                                                                 \
    expect_outcome(records_in(hex, (struct record_file_options){__VA_ARGS__}), want, hex)

Test(record_file, descriptor_words_are_big_endian_and_count_themselves)
{
    EXPECT_RECORDS("00070000 C1C2C3 00040000 00050000 C4", "[C1C2C3][][C4]", .format = RECFM_V);
    EXPECT_RECORDS("000F0000 00060000 C1C2 00050000 C3 80000009 00050000 C4", "[C1C2][C3][C4]", .format = RECFM_VB);
}

Test(record_file, joins_spanned_records)
{
    EXPECT_RECORDS("00090000 00050100 C1 00090000 00050300 C2 000E0000 00050200 C3 00050000 C4", "[C1C2C3][C4]",
                   .format = RECFM_VB);
    EXPECT_RECORDS("00050200 C3", "!out of order", .format = RECFM_V);
    EXPECT_RECORDS("00050100 C3", "!the file ends where", .format = RECFM_V);
}

Test(record_file, reads_other_framings)
{
    struct error err = {0};
    EXPECT_RECORDS("00000200 C1C2", "[C1C2]", .format = RECFM_V, .rdw_little_endian = true,
                   .rdw_excludes_itself = true);
    EXPECT_RECORDS("EE C1C2 C3C4 EEEEEE", "[C1C2][C3C4]", .record_length = 2, .header_length = 1, .footer_length = 3);
    EXPECT_RECORDS("EFBBBF 4142 0D0A 43 0D 20 0A 44 0A 1A", "[4142][4320][4420]", .format = RECFM_LINES,
                   .record_length = 2, .codepage = codepage_find("ASCII", &err));
    EXPECT_RECORDS("", "", .record_length = 2);
}

Test(record_file, says_how_a_file_does_not_fit)
{
    EXPECT_RECORDS("C1C2C3C4C5", "!its 5 bytes are 2 records and 1 bytes over", .record_length = 2);
    EXPECT_RECORDS("EE", "!shorter than its header", .record_length = 2, .header_length = 2);
    EXPECT_RECORDS("00090000 C1C2", "!runs past the end of the file", .format = RECFM_V);
    EXPECT_RECORDS("C1C2C3C4C5", "!at offset 0, after 0 records, there is no record descriptor word",
                   .format = RECFM_V);
    EXPECT_RECORDS("00100000 00050000 C1", "!the file ends where", .format = RECFM_VB);
    EXPECT_RECORDS("00060000 C1C2 00060000 C3C4", "!try --recfm V.", .format = RECFM_VB);
    EXPECT_RECORDS("000A0000 00060000 C1C2", "!try --recfm VB.", .format = RECFM_V, .record_length = 2);
    EXPECT_RECORDS("00000200 C1C2 00000100 C3", "!--rdw little-endian,exclusive", .format = RECFM_V);
}

Test(record_file, sees_wrong_framing_whose_size_happens_to_fit)
{
    EXPECT_RECORDS("00080000 C1C2C3C4 00080000 C1C2C3C4 00080000 C1C2C3C4", "!try --recfm V.", .record_length = 3);
    EXPECT_RECORDS("00080000 C1C2C3C4 00080000 C1C2C3C4 00080000 C1C2C3C4",
                   "[00080000C1C2C3C4][00080000C1C2C3C4][00080000C1C2C3C4]", .record_length = 8);
    EXPECT_RECORDS("C1C2C3 25 C1C2C3 25 C1C2C3 25", "!text mode", .record_length = 3);
}
