/* Judges whether a record is the next one of its log, a repeat, or proof of a loss. No I/O.
 *
 * Numbers run within a strand: the LSNs of an IMS subsystem, or the block numbers of one CICS region. */
#pragma once
#include "capture/log/framing.h"

enum verdict {
    VERDICT_NEXT,
    VERDICT_RESTART, /* the next one, and the first of a new run of its region or subsystem */
    VERDICT_REPEAT,
    VERDICT_GAP,
    VERDICT_BEHIND, /* never read, yet older than what was */
};

typedef struct sequence sequence;

/* `saved` may be NULL. With `filtered`, LSNs may skip. */
sequence *sequence_new(enum log_type type, bool filtered, const json_t *saved);
void sequence_free(sequence *order);
json_t *sequence_save(const sequence *order);

enum verdict sequence_judge(const sequence *order, const struct log_record *record);
/* Describes a VERDICT_GAP or a VERDICT_BEHIND. Returns false. */
bool sequence_explain(const sequence *order, const struct log_record *record, enum verdict verdict, struct error *err);

/* Moves on to a record judged to be next. `seam`: it is in another file than the last, and the two do not overlap. */
void sequence_take(sequence *order, const struct log_record *record, enum verdict verdict, bool seam);
void sequence_take_empty_block(sequence *order, const struct log_record *record);

/* Lets the strand of `record`, or with NULL every strand, go on at any later record. */
void sequence_forgive(sequence *order, const struct log_record *record);
/* `applid` is ignored for IMS. */
bool sequence_forgiven(const sequence *order, const uint8_t *applid);

/* The times of the oldest and newest records taken; 0 before the first. */
uint64_t sequence_earliest(const sequence *order);
uint64_t sequence_latest(const sequence *order);

size_t sequence_strand_count(const sequence *order);
/* From 0, or -1 for a strand that has not been seen. */
int sequence_strand_of(const sequence *order, const struct log_record *record);

/* Whether the numbers alone show that nothing is missing ahead of a record judged VERDICT_NEXT. */
bool sequence_proves(const sequence *order, const struct log_record *record);
/* Whether records could be missing unseen between two times, as they can before a restart. */
bool sequence_broken_between(const sequence *order, uint64_t from, uint64_t to);
