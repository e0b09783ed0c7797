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

Test(spill, nothing_written_before_a_skipped_loss_passes_for_a_later_entry)
{
    struct tally tally = {.counts[COUNT_SPILLED] = 12,
                          .spill = {.state = STATE_SPILLING, .generation = 7, .written = 12, .check = 99}};
    spill_start_over(&(struct checkpoint){.cursor.next_offset = 92, .tallies = &tally, .mapping_count = 1});
    cr_assert(tally.spill.generation != 7 && tally.spill.written == 0 && tally.spill.check == 0);
    cr_assert(tally.spill.began_at == 92 && tally.counts[COUNT_SPILLED] == 0 && tally.counts[COUNT_DISCARDED] == 12);
}
