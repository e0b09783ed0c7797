#include "support/mapped.h"

TestSuite(redact, .fini = scratch_remove);

/* As capture does it. The copy has no spare byte, so that ASan sees any write past the record. */
static void assert_blanked(const struct pipeline *loaded, const char *record, const char *expected)
{
    size_t length = strlen(record);
    g_autofree uint8_t *image = g_memdup2(record, length);
    for (size_t i = 0; i < loaded->mapping_count; i++)
        mapping_redact(loaded->mappings[i], image, length);
    cr_assert(bytes_equal((struct bytes){image, length}, bytes_of_text(expected)), "%s became \"%.*s\"", record,
              (int)length, image);
}

Test(redact, blanks_a_field_wherever_it_lies)
{
    g_autoptr(pipeline) loaded =
        mapped_data_set("01 R. 05 K PIC X. 05 N PIC 9. 05 T OCCURS 0 TO 2 DEPENDING ON N. 10 PIN PIC 99. 10 V PIC X. "
                        "05 CARD PIC 999. 05 Z PIC X.",
                        "key: K, fields: {PIN: {redact: true}, CARD: {redact: true, drop: true}}");
    assert_blanked(loaded, "k211a22b333z", "k2  a  b   z");
    assert_blanked(loaded, "k0333z", "k0   z");
    assert_blanked(loaded, "k111a33", "k1  a  ");
    assert_blanked(loaded, "k711a22b333z", "k7          ");
    assert_blanked(loaded, "k", "k");
    cr_assert_str_eq(mapped_text_row(loaded->mappings[0], "k1  a   z"), "k=k n=1 t=[{\"pin\":null,\"v\":\"a\"}] z=z");
    cr_assert(!mapping_redacts_key(loaded->mappings[0], 0, 2) && mapping_redacts_key(loaded->mappings[0], 0, 3));
}

#define KINDS "01 R. 05 KIND PIC X. 05 OWNER PIC XX. 05 C. 10 CARD PIC XXX. 05 L REDEFINES C. 10 LOAN PIC 999."
#define ON "dataset: D, copybook: c.cpy, "
#define CARDS "a: {" ON "where: {KIND: C}, fields: {CARD: {redact: true}}}"

Test(redact, blanks_records_that_no_mapping_takes_but_spares_another_record_type)
{
    mapped_write_copybook("c.cpy", KINDS);
    mapped_write_copybook("loan.cpy", "01 X. 05 T PIC X. 05 BODY PIC X(5).");
    g_autoptr(pipeline) loaded = mapped_load("cics", CARDS ", b: {" ON "where: {KIND: [L, M], LOAN: 123}, columns: L},"
                                                           "c: {dataset: d, copybook: loan.cpy, where: {T: X}}");
    assert_blanked(loaded, "Cme123", "Cme   ");
    assert_blanked(loaded, "?me123", "?me   ");
    assert_blanked(loaded, "Mme123", "Mme123");
    assert_blanked(loaded, "Mme456", "Mme456");
    assert_blanked(loaded, "Xme123", "Xme123");
}

Test(redact, a_shared_field_is_blanked_in_every_record_type)
{
    mapped_write_copybook("c.cpy", KINDS);
    g_autoptr(pipeline) loaded =
        mapped_load("cics", "a: {" ON "where: {KIND: C}, fields: {CARD: {redact: true}, OWNER: {redact: true}}},"
                            "b: {" ON "where: {KIND: {not: C}}, columns: L}");
    assert_blanked(loaded, "Lme123", "L  123");
    assert_blanked(loaded, "Cme123", "C     ");
}

Test(redact, another_record_type_needs_no_valid_count)
{
    mapped_write_copybook("c.cpy",
                          "01 A. 05 KIND PIC X. 05 N PIC 9. 05 T PIC X OCCURS 0 TO 2 DEPENDING ON N. 05 CARD PIC XX. "
                          "01 B. 05 B-KIND PIC X. 05 CODE PIC X. 05 FILLER PIC X(4). 05 LAST PIC XX.");
    g_autoptr(pipeline) loaded = mapped_load("cics", CARDS ", b: {" ON "where: {B-KIND: B}}");
    assert_blanked(loaded, "Bx....yz", "Bx....yz");
    assert_blanked(loaded, "Cxab12", "Cx    ");
    assert_blanked(loaded, "C1a12", "C1a  ");
}

Test(redact, a_mapping_that_leaves_the_field_out_does_not_spare_it)
{
    mapped_write_copybook("c.cpy", KINDS);
    g_autoptr(pipeline) loaded = mapped_load("cics", CARDS ", b: {" ON "where: {KIND: D}, columns: OWNER}");
    assert_blanked(loaded, "Dme123", "Dme   ");
}

Test(redact, follows_the_branch)
{
    g_autoptr(pipeline) loaded = mapped_data_set(KINDS, "fields: {L: {when: {KIND: L}}, CARD: {redact: true}}");
    assert_blanked(loaded, "Lme123", "Lme123");
    assert_blanked(loaded, "Cme123", "Cme   ");
}

Test(redact, refuses_whatever_would_read_the_blanks)
{
    mapped_write_copybook("c.cpy", KINDS);
    assert_refused("cics", CARDS ", b: {" ON "}", "mapping \"b\" reads those bytes as CARD");
    assert_refused("cics", CARDS ", b: {" ON "where: {KIND: D}}", "reads those bytes as CARD");
    assert_refused("cics", CARDS ", b: {" ON "where: {KIND: [L, C]}, columns: L}", "reads those bytes as LOAN");
    assert_refused("cics", CARDS ", b: {" ON "where: {OWNER: me}, columns: L}", "reads those bytes as LOAN");
    assert_refused("cics", CARDS ", b: {" ON "where: {CARD: x}, columns: KIND}", "reads those bytes as CARD");
    assert_refused("cics", "a: {" ON "fields: {LOAN: {redact: true}}}", "reads those bytes as CARD");
    assert_refused("cics", "a: {" ON "columns: L, fields: {CARD: {redact: true}}}", "reads those bytes as LOAN");
    assert_refused("cics", "a: {" ON "where: {KIND: C}, fields: {KIND: {redact: true}}}", "KIND");
    assert_refused("cics", "a: {" ON "fields: {C: {text: true}, CARD: {redact: true}}}", "reads those bytes as C");
}
