/* One partition's exceptions that still matter, by mapping and raw source key. A key has at most one, since any later
 * change to it supersedes the one before. Pure: each change to an entry is handed out as a row for the same batch as
 * the rows that it is about, so the two commit together. */
#pragma once
#include "apply/batch.h"
#include "apply/exceptions/ledger_table.h"
#include "queue/message.h"
#include "schema/mapping.h"

/* Why a change could not be applied. */
struct fault {
    const char *kind, *field, *cause;
};

/* An open or a dismissed exception: either way, the table's row for its key may be behind the source's. */
struct entry {
    size_t mapping;
    struct bytes key;
    char *id, *kind, *field, *cause;
    struct buffer stale_key;
    int64_t dismissed_at, commit_offset, commit_time;
    bool foreign;
    bool loaded; /* it came from a load, so it is later than any change that the load's copy covers */
};

struct ledger_hooks {
    void *context;
    void (*store)(void *context, enum ledger_view view, const struct row_change *change);
};

typedef struct ledger ledger;
ledger *ledger_new(const char *pipeline, int partition, struct mapping *const *mappings, size_t mapping_count,
                   struct ledger_hooks hooks);
void ledger_free(ledger *book); /* accepts NULL */

/* Takes up a row of LEDGER_LIVING. */
void ledger_restore(void *book, const struct ledger_row *row);
/* A row with the pipeline, the partition and `id`, which may be NULL, as a key to read by. */
struct ledger_row ledger_key(const ledger *book, const char *id);

int64_t ledger_open_count(const ledger *book);
/* The index of the mapping with this name, or -1. */
int ledger_mapping_named(const ledger *book, struct bytes name);

/* An exception message, with the change and the commit that it carries decoded. */
struct diverted {
    struct bytes encoded;
    struct message exception, change, commit;
};
bool diverted_decode(struct diverted *diverted, struct bytes encoded, struct error *err);

/* The entry that a change to this key meets, or NULL. */
struct entry *ledger_find(const ledger *book, size_t mapping, const struct change *change);
/* The entry of this very change, or NULL. */
struct entry *ledger_find_own(const ledger *book, size_t mapping, const struct diverted *diverted, bool foreign);
/* Whether a foreign change is later than every other that its key has had. */
bool ledger_is_news(const ledger *book, size_t mapping, const struct diverted *diverted);

/* Supersedes the key's entry, if it has one, and takes over its stale key. */
struct entry *ledger_add(ledger *book, size_t mapping, const struct diverted *diverted, const char *kind,
                         struct bytes stale_key, bool foreign);
/* Frees the entry. */
void ledger_close(ledger *book, struct entry *entry, const char *state);
void ledger_restate(ledger *book, struct entry *entry, struct fault fault);
/* Supersedes every entry whose key starts with an ancestor's, or with an empty key, all of the mapping's. */
void ledger_sweep(ledger *book, size_t mapping, struct bytes ancestor_key, bool spare_loaded);

/* Supersedes the mapping's entries of this stream's changes that were committed at or after `offset`. */
void ledger_close_since(ledger *book, size_t mapping, int64_t offset);

/* The open entries from other streams. The array borrows them. */
GPtrArray *ledger_open_foreign(const ledger *book);
