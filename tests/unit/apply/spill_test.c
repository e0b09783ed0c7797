#include "support/mapped.h"

#include "apply/checkpoint.h"

Test(spill, a_discard_covers_what_was_spilled_while_it_waited_for_its_lock)
{
    g_autoptr(pipeline) loaded = mapped_data_set("01 R. 05 K PIC X.", "key: [K]");
    g_auto(checkpoint) point = {0};
    struct error err;
    assert_ok(checkpoint_read(&point, (struct bytes){0}, loaded->mappings, 1, &err), err);
    point.cursor.next_offset = 71;
    struct spill_order order = {.verb = VERB_DISCARD, .now = 1, .cdc_end = 70};
    assert_ok(spill_obey(&point, loaded->mappings, &order, &err), err);
    cr_assert_eq(point.tallies[0].spill.discard_before, 71);
}
