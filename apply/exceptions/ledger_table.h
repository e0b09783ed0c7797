/* The ledger's table in the target, ironwake_exceptions: a row for each change that was ever diverted.
 * The engine owns `state` and an operator `dismissed_at`. Each updates a row only if the other's column is as it last
 * saw it, so a change is never both dismissed and recycled. */
#pragma once
#include "apply/targets/target.h"

/* The whole table's columns. Each view is a subset, and reading one gives its values in these places. */
enum ledger_column {
    LEDGER_PIPELINE,
    LEDGER_PARTITION,
    LEDGER_ID,
    LEDGER_MAPPING,
    LEDGER_STATE,        /* open, recycled or superseded */
    LEDGER_DISMISSED_AT, /* 0 if not */
    LEDGER_LIVE,         /* 1 while the engine must know of it */
    LEDGER_KIND,         /* invalid, conflict or rejected */
    LEDGER_FIELD,
    LEDGER_CAUSE,
    LEDGER_OPERATION,
    LEDGER_SOURCE_KEY,
    LEDGER_STALE_KEY, /* the key cells of the row that the table may still have for this record */
    LEDGER_COMMIT_TIME,
    LEDGER_COMMIT_OFFSET,
    LEDGER_ORDINAL,
    LEDGER_FOREIGN, /* 1 if it came from another stream */
    LEDGER_MESSAGE, /* as it went to the exception topic */
    LEDGER_COLUMNS,
};

enum ledger_view {
    LEDGER_WHOLE,
    LEDGER_CLOSING,    /* the engine's update */
    LEDGER_DISMISSING, /* an operator's update */
    LEDGER_LIVING,     /* the live rows, without their messages */
    LEDGER_LISTING,    /* all rows, without their messages */
    LEDGER_VIEWS,
};

#define EXCEPTION_OPEN "open"
#define EXCEPTION_RECYCLED "recycled"
#define EXCEPTION_SUPERSEDED "superseded"

const struct table *ledger_table(enum ledger_view view);
/* `*exists` is false if the table is missing and `create` is not set. */
bool ledger_table_open(struct target *handle, bool create, bool *exists, struct error *err);

struct ledger_row {
    struct value values[LEDGER_COLUMNS];
};

static inline struct value value_of_text(const char *text)
{
    return (struct value){.bytes = bytes_of_text(text)};
}

/* Makes `cells` the view's part of the row. */
void ledger_row_encode(const struct ledger_row *row, enum ledger_view view, struct buffer *cells);

/* Visits the rows that equal `key` in the view's first `key_count` columns. */
typedef void (*ledger_visitor)(void *context, const struct ledger_row *row);
bool ledger_table_read(struct target *handle, enum ledger_view view, const struct ledger_row *key, size_t key_count,
                       ledger_visitor visit, void *context, struct error *err);
/* Appends the message of the row with this pipeline, partition and id. */
bool ledger_table_read_message(struct target *handle, const struct ledger_row *key, struct buffer *message,
                               struct error *err);
