/* The keys of units in doubt. The source has settled such a unit in a way that its log does not tell, and goes on.
 * So a later change to one of these keys may find the row in either state, and if an operator then commits the unit,
 * its old change must not undo the later one. Keys are known by 64-bit hashes, called marks. Pure. */
#pragma once
#include "apply/units/unit.h"

typedef struct doubts doubts;
doubts *doubts_new(void);
void doubts_free(doubts *keys);

void doubts_claim(doubts *keys, struct unit *unit, const struct change *change);
void doubts_release(doubts *keys, struct unit *unit);

/* Notes a committed change, published at `offset`. True if it touches a key in doubt; `changed` then gains the units
 * that it has overtaken. */
bool doubts_note_commit(doubts *keys, const struct change *change, int64_t offset, GPtrArray *changed);

enum overtaking {
    NOT_OVERTAKEN,
    OVERTAKEN, /* a later change to the same key stands */
    TANGLED,   /* a delete in the same IMS hierarchy came between, and the right rows cannot be told */
};
enum overtaking doubts_judge(const struct unit *unit, const struct change *change);
