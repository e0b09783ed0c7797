#include <criterion/criterion.h>

#include "base/clock.h"

Test(clock, reads_the_store_clock_as_ibm_prints_it)
{
    cr_assert_str_eq(time_format(time_from_stck(0xAEEFF955B8400000)).text, "1997-07-10T13:47:36.980480Z");
    cr_assert_str_eq(time_format(time_from_stck(0xD4D4DABAAB2A3363)).text, "2018-08-25T07:24:45.149859Z");
    cr_assert_eq(time_to_stck(0), 0x7D91048BCA000000);
}

Test(clock, formats_times_before_1970)
{
    cr_assert_str_eq(time_format(-1).text, "1969-12-31T23:59:59.999999Z");
}

Test(clock, keeps_every_microsecond_and_needs_a_zone)
{
    struct error err;
    int64_t time = 0;
    for (int64_t want = 1772413200 * SECOND; want < 1772413260 * SECOND; want += 997) {
        cr_assert(time_parse(time_format(want).text, &time, &err));
        cr_assert_eq(time, want);
    }
    static const char *const forms[] = {"2026-03-02T02:00:00+01:00", "2026-03-02T01:00Z", "2026-03-01T20:00-05:00",
                                        "2026-03-02 02:00:00 +01:00", "20260302T010000Z"};
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        cr_assert(time_parse(forms[i], &time, &err), "%s", forms[i]);
        cr_assert_eq(time, 1772413200 * SECOND);
    }
    cr_assert_not(time_parse("2026-03-02T02:00:00 01:00", &time, &err));
    cr_assert_not(time_parse("2026-03-02T02:00", &time, &err));
    cr_assert_not(time_parse("2026-03-02T02:00:00", &time, &err));
    cr_assert_eq(err.kind, ERROR_CONFIG);
}
