/* What ironwake reads back from a condense file: the first field of each record, `raw`. It holds the messages as the
 * topic had them, so it means the same under any later layout or rule. The other fields are for outsiders. Pure. */
#pragma once
#include "base/avro_binary.h"
#include "queue/message.h"

enum entry_kind {
    ENTRY_CHANGE,  /* of a unit that has ended */
    ENTRY_MESSAGE, /* the note of a gap or a raise, or a recycled exception */
    ENTRY_GAP_END, /* the logs go on at `time` after a gap */
    ENTRY_LOSS,    /* changes that ended at or before `time` were gone from the topic */
};

/* As an ended change's fate, which the assembler gives. */
enum { ENTRY_COMMITTED, ENTRY_ROLLED_BACK, ENTRY_SUPERSEDED, ENTRY_TANGLED, ENTRY_MISJUDGED };

struct condensed_entry {
    enum entry_kind kind;
    int64_t offset, ordinal; /* its place in the partition's commit order; `offset` is a change's marker's */
    int64_t time;
    int fate;
    bool unsure, revived;
    bool is_net; /* earlier changes to its key are left out */
    struct bytes message, marker;
};

/* `rest` is the length of the record's other fields. */
void entry_encode(const struct condensed_entry *entry, size_t rest, struct buffer *out);
/* Gives the other fields. The entry borrows from `in`, whose `failed` tells of damage. */
struct bytes entry_decode(struct avro_cursor *in, struct condensed_entry *entry);

/* A record's schema with `raw` as its only field so far. The caller owns it. */
json_t *entry_schema(void);

/* Decodes a change's two messages. Fails with ERROR_DAMAGED. */
bool entry_open_change(const struct condensed_entry *entry, struct message *change, struct message *marker,
                       struct error *err);
