/* Tells an IMS record's time and LSN from bytes that damage left in their place. Taken for a gap, such bytes would
 * move the log years ahead once the gap is accepted, and all later records would pass for repeats. No I/O. */
#pragma once
#include "capture/log/framing.h"

/* All zero before a file's first record. */
struct ims_suffix {
    uint64_t stck, lsn;
};

/* Whether the record's suffix needs nothing more to be believed. */
bool suffix_is_likely(struct ims_suffix before, const struct log_record *record);
/* Whether its LSN alone is one that a gap, an overlap or a cold start could bring. */
bool suffix_number_fits(struct ims_suffix before, const struct log_record *record);
/* Whether the next record goes on from it. */
bool suffix_borne_out(const struct log_record *record, const struct log_record *next);
