/* Turns the records of one log into changes and markers. There is a kind for CICS and one for IMS. No I/O. */
#pragma once
#include "capture/log/outbox.h"
#include "capture/log/stream.h"

/* The first member of each kind. */
struct log_reader {
    const struct log_reader_ops *ops;
    struct units units;
};

struct log_reader_ops {
    /* `out` has the record's position. A record that does not fit gives ERROR_DAMAGED and no message. */
    bool (*read)(struct log_reader *reader, const struct log_head *head, struct outbox *out, struct error *err);
    /* Gives up on the record that did not fit, and puts its unit in doubt. */
    void (*skip)(struct log_reader *reader, const struct log_head *head, struct outbox *out);
    /* Puts in doubt the units of the strands that `order` has forgiven, or with NULL all units. */
    void (*doubt)(struct log_reader *reader, const sequence *order, struct outbox *out);
    /* NULL in the middle of a split call. */
    json_t *(*save)(const struct log_reader *reader);
    void (*destroy)(struct log_reader *reader);
};
