#include <criterion/criterion.h>

#include "apply/targets/snapshot.h"

Test(snapshot, a_printed_value_is_exact_or_odd)
{
    static const struct column money = {"a", COLUMN_NUMBER, 9, 2, 0, false},
                               wide = {"a", COLUMN_NUMBER, 38, 0, 0, false};
    static const struct column date = {"a", COLUMN_DATE, 0, 0, 0, false},
                               stamp = {"a", COLUMN_TIMESTAMP, 0, 0, 0, false};
    static const struct {
        const struct column *column;
        const char *printed, *meaning; /* NULL if it is odd */
    } cases[] = {
        {&money, "12.5", "12.50"},
        {&money, "-0.050000000000000000000000000000000000000000", "-0.05"},
        {&money, "1.0005e+03", "1000.50"},
        {&money, "100e-4", "0.01"},
        {&money, "-0", "0.00"},
        {&money, "0.001", NULL},
        {&money, "1e17", NULL},
        {&money, "NaN", NULL},
        {&money, "1.2.3", NULL},
        {&money, "-", NULL},
        {&money, "", NULL},
        {&wide, "-99999999999999999999999999999999999999", "-99999999999999999999999999999999999999"},
        {&wide, "100000000000000000000000000000000000001", NULL},
        {&date, "1969-12-31", "1969-12-31"},
        {&date, "2024-02-29 00:00:00+00", "2024-02-29"},
        {&date, "2024-02-29 00:00:01", NULL},
        {&date, "2023-02-29", NULL},
        {&date, "0044-03-15 BC", NULL},
        {&stamp, "1969-12-31 23:59:59.25+00", "1969-12-31T23:59:59.250000"},
        {&stamp, "2026-03-02T01:00:00.000001", "2026-03-02T01:00:00.000001"},
        {&stamp, "2026-03-02 01:00:00.0000001", NULL},
        {&stamp, "2026-03-02 01:00:00+01", NULL},
        {&stamp, "infinity", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(buffer) cell = {0};
        g_auto(buffer) shown = {0};
        row_put_printed(&cell, cases[i].column, bytes_of_text(cases[i].printed));
        struct bytes odd = cell_odd_text(cell.data, cases[i].column);
        cr_assert_eq(odd.data != NULL, cases[i].meaning == NULL, "%s", cases[i].printed);
        if (odd.data != NULL) {
            cr_assert(bytes_equal(odd, bytes_of_text(cases[i].printed)));
            continue;
        }
        struct value value = cell_value(cell.data, cases[i].column);
        value_format(cases[i].column, &value, &shown);
        cr_assert(bytes_equal(buffer_bytes(&shown), bytes_of_text(cases[i].meaning)), "%s is %.*s", cases[i].printed,
                  BYTES_FORMAT(shown));
    }
}
