#include "apply/exceptions/ledger.h"

#include <inttypes.h>

/* A change's place in its own stream's commit order. */
struct rank {
    int64_t time, offset, ordinal;
};

struct page {
    GTree *entries;   /* by key, so that an ancestor's descendants lie together */
    GHashTable *seen; /* a key, as GBytes, to the rank of its latest foreign change */
};

struct ledger {
    const char *pipeline;
    int partition;
    struct mapping *const *mappings;
    size_t mapping_count;
    struct page *pages;
    struct ledger_hooks hooks;
    int64_t open_count;
    struct buffer cells;
};

static int compare_keys(gconstpointer a, gconstpointer b, gpointer unused)
{
    (void)unused;
    const struct bytes *left = a, *right = b;
    int order =
        MIN(left->length, right->length) > 0 ? memcmp(left->data, right->data, MIN(left->length, right->length)) : 0;
    return order != 0 ? order : (left->length > right->length) - (left->length < right->length);
}

static void free_entry(gpointer data)
{
    struct entry *entry = data;
    g_free(entry->id);
    g_free(entry->kind);
    g_free(entry->field);
    g_free(entry->cause);
    buffer_free(&entry->stale_key);
    g_free(entry);
}

ledger *ledger_new(const char *pipeline, int partition, struct mapping *const *mappings, size_t mapping_count,
                   struct ledger_hooks hooks)
{
    ledger *book = g_new(ledger, 1);
    *book = (ledger){pipeline, partition, mappings, mapping_count, g_new(struct page, mapping_count), hooks, 0, {0}};
    for (size_t i = 0; i < mapping_count; i++) {
        book->pages[i] =
            (struct page){g_tree_new_full(compare_keys, NULL, NULL, free_entry),
                          g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, g_free)};
    }
    return book;
}

void ledger_free(ledger *book)
{
    if (book == NULL)
        return;
    for (size_t i = 0; i < book->mapping_count; i++) {
        g_tree_destroy(book->pages[i].entries);
        g_hash_table_unref(book->pages[i].seen);
    }
    g_free(book->pages);
    buffer_free(&book->cells);
    g_free(book);
}

int64_t ledger_open_count(const ledger *book)
{
    return book->open_count;
}

int ledger_mapping_named(const ledger *book, struct bytes name)
{
    for (size_t i = 0; i < book->mapping_count; i++) {
        if (bytes_equal(name, bytes_of_text(book->mappings[i]->name)))
            return (int)i;
    }
    return -1;
}

/* A history table takes every change, so none supersedes another, and its entries go by their ids. */
static bool is_history(const ledger *book, size_t mapping)
{
    return book->mappings[mapping]->identity == IDENTITY_NONE;
}

/* `seen` may be NULL. */
static bool is_later(struct rank rank, const struct rank *seen)
{
    if (seen == NULL || rank.time != seen->time)
        return seen == NULL || rank.time > seen->time;
    return rank.offset != seen->offset ? rank.offset > seen->offset : rank.ordinal > seen->ordinal;
}

static struct entry *take_row(ledger *book, size_t mapping, const struct value *values)
{
    struct bytes key = values[is_history(book, mapping) ? LEDGER_ID : LEDGER_SOURCE_KEY].bytes;
    if (values[LEDGER_FOREIGN].number != 0) {
        struct rank rank = {(int64_t)values[LEDGER_COMMIT_TIME].number, (int64_t)values[LEDGER_COMMIT_OFFSET].number,
                            (int64_t)values[LEDGER_ORDINAL].number};
        g_autoptr(GBytes) name = g_bytes_new(key.data, key.length);
        if (is_later(rank, g_hash_table_lookup(book->pages[mapping].seen, name)))
            g_hash_table_replace(book->pages[mapping].seen, g_bytes_ref(name), g_memdup2(&rank, sizeof rank));
    }
    if (!bytes_equal(values[LEDGER_STATE].bytes, bytes_of_text(EXCEPTION_OPEN)))
        return NULL;
    struct entry *entry = g_malloc(sizeof *entry + key.length);
    *entry = (struct entry){.mapping = mapping,
                            .key = {key.length > 0 ? memcpy(entry + 1, key.data, key.length) : NULL, key.length},
                            .id = bytes_to_text(values[LEDGER_ID].bytes),
                            .kind = bytes_to_text(values[LEDGER_KIND].bytes),
                            .field = bytes_to_text(values[LEDGER_FIELD].bytes),
                            .cause = bytes_to_text(values[LEDGER_CAUSE].bytes),
                            .dismissed_at = (int64_t)values[LEDGER_DISMISSED_AT].number,
                            .commit_offset = (int64_t)values[LEDGER_COMMIT_OFFSET].number,
                            .commit_time = (int64_t)values[LEDGER_COMMIT_TIME].number,
                            .foreign = values[LEDGER_FOREIGN].number != 0,
                            .loaded = values[LEDGER_COMMIT_OFFSET].number == 0};
    buffer_append(&entry->stale_key, values[LEDGER_STALE_KEY].bytes.data, values[LEDGER_STALE_KEY].bytes.length);
    g_tree_replace(book->pages[mapping].entries, &entry->key, entry);
    book->open_count += entry->dismissed_at == 0;
    return entry;
}

void ledger_restore(void *book, const struct ledger_row *row)
{
    int mapping = ledger_mapping_named(book, row->values[LEDGER_MAPPING].bytes);
    if (mapping >= 0)
        take_row(book, (size_t)mapping, row->values);
}

struct ledger_row ledger_key(const ledger *book, const char *id)
{
    return (struct ledger_row){{[LEDGER_PIPELINE] = value_of_text(book->pipeline),
                                [LEDGER_PARTITION] = {.number = book->partition},
                                [LEDGER_ID] = value_of_text(id != NULL ? id : ""),
                                [LEDGER_LIVE] = {.number = 1}}};
}

bool diverted_decode(struct diverted *diverted, struct bytes encoded, struct error *err)
{
    const struct exception *body = &diverted->exception.exception;
    diverted->encoded = encoded;
    if (!message_decode(encoded, &diverted->exception, err))
        return false;
    if (diverted->exception.kind == MESSAGE_EXCEPTION && message_decode(body->change, &diverted->change, err) &&
        message_decode(body->commit, &diverted->commit, err) && diverted->change.kind == MESSAGE_CHANGE &&
        diverted->commit.kind == MESSAGE_MARKER)
        return true;
    return error_set(err, ERROR_DAMAGED, "found a damaged exception");
}

/* A change's sequence number tells it from every other of its origin, stream and partition. */
static char *id_in(const ledger *book, size_t mapping, int partition, const struct message *change, bool foreign)
{
    GString *id = g_string_new(NULL);
    g_string_printf(id, "%s-%d-%" PRId64, book->mappings[mapping]->name, partition, change->sequence);
    if (!bytes_equal(change->origin, bytes_of_text(ORIGIN_CAPTURE)))
        g_string_append_printf(id, "-%.*s", BYTES_FORMAT(change->origin));
    if (foreign)
        g_string_append_printf(id, "-%016" PRIX64, read_be64(change->stream));
    return g_string_free(id, FALSE);
}

static char *id_of(const ledger *book, size_t mapping, const struct message *change, bool foreign)
{
    return id_in(book, mapping, book->partition, change, foreign);
}

/* An entry keeps its id when a raise moves it to another partition. */
static int first_partition(const ledger *book, const struct entry *entry)
{
    size_t skipped = MIN(strlen(book->mappings[entry->mapping]->name) + 1, strlen(entry->id));
    return (int)g_ascii_strtoll(entry->id + skipped, NULL, 10);
}

struct entry *ledger_find(const ledger *book, size_t mapping, const struct change *change)
{
    return is_history(book, mapping) ? NULL : g_tree_lookup(book->pages[mapping].entries, &change->key);
}

static struct bytes key_of(const ledger *book, size_t mapping, const struct diverted *diverted, const char *id)
{
    return is_history(book, mapping) ? bytes_of_text(id) : diverted->change.change.key;
}

struct entry *ledger_find_own(const ledger *book, size_t mapping, const struct diverted *diverted, bool foreign)
{
    g_autofree char *id = id_of(book, mapping, &diverted->change, foreign);
    struct bytes key = key_of(book, mapping, diverted, id);
    struct entry *entry = g_tree_lookup(book->pages[mapping].entries, &key);
    if (entry == NULL)
        return NULL;
    g_autofree char *first_id = id_in(book, mapping, first_partition(book, entry), &diverted->change, foreign);
    /* The partition that it came from may have given the same number to another change of the key. */
    bool same_commit = entry->commit_offset == diverted->exception.exception.commit_offset &&
                       (entry->loaded || entry->commit_time == diverted->commit.marker.order_time);
    return same_commit && strcmp(entry->id, first_id) == 0 ? entry : NULL;
}

static struct rank rank_of(const struct diverted *diverted)
{
    return (struct rank){diverted->commit.marker.order_time, diverted->exception.exception.commit_offset,
                         diverted->change.change.ordinal};
}

bool ledger_is_news(const ledger *book, size_t mapping, const struct diverted *diverted)
{
    g_autofree char *id = id_of(book, mapping, &diverted->change, true);
    struct bytes key = key_of(book, mapping, diverted, id);
    g_autoptr(GBytes) name = g_bytes_new_static(key.data, key.length);
    return is_later(rank_of(diverted), g_hash_table_lookup(book->pages[mapping].seen, name));
}

static void store(ledger *book, enum ledger_view view, const struct ledger_row *row)
{
    ledger_row_encode(row, view, &book->cells);
    book->hooks.store(book->hooks.context, view,
                      &(struct row_change){.action = view == LEDGER_WHOLE ? ROW_INSERT : ROW_UPDATE,
                                           .cells = buffer_bytes(&book->cells),
                                           .key_count = ledger_table(view)->key_count});
}

struct entry *ledger_add(ledger *book, size_t mapping, const struct diverted *diverted, const char *kind,
                         struct bytes stale_key, bool foreign)
{
    const struct change *change = &diverted->change.change;
    struct entry *earlier = ledger_find(book, mapping, change);
    g_autofree char *id = id_of(book, mapping, &diverted->change, foreign);
    struct rank rank = rank_of(diverted);
    struct ledger_row row = ledger_key(book, id);
    row.values[LEDGER_MAPPING] = value_of_text(book->mappings[mapping]->name);
    row.values[LEDGER_STATE] = value_of_text(EXCEPTION_OPEN);
    row.values[LEDGER_KIND] = value_of_text(kind);
    row.values[LEDGER_FIELD].bytes = diverted->exception.exception.field;
    row.values[LEDGER_CAUSE].bytes = diverted->exception.exception.cause;
    row.values[LEDGER_OPERATION] = value_of_text(operation_name(change->operation));
    row.values[LEDGER_SOURCE_KEY].bytes = change->key;
    g_auto(buffer) stale = {0};
    if (earlier != NULL)
        stale_key = buffer_bytes(&earlier->stale_key);
    buffer_append(&stale, stale_key.data, stale_key.length);
    row.values[LEDGER_STALE_KEY].bytes = buffer_bytes(&stale);
    row.values[LEDGER_COMMIT_TIME].number = rank.time;
    row.values[LEDGER_COMMIT_OFFSET].number = rank.offset;
    row.values[LEDGER_ORDINAL].number = rank.ordinal;
    row.values[LEDGER_FOREIGN].number = foreign;
    row.values[LEDGER_MESSAGE].bytes = diverted->encoded;
    if (earlier != NULL)
        ledger_close(book, earlier, EXCEPTION_SUPERSEDED);
    store(book, LEDGER_WHOLE, &row);
    return take_row(book, mapping, row.values);
}

static void store_state(ledger *book, const struct entry *entry, const char *state)
{
    struct ledger_row row = ledger_key(book, entry->id);
    row.values[LEDGER_DISMISSED_AT].number = entry->dismissed_at;
    row.values[LEDGER_STATE] = value_of_text(state);
    /* A foreign change stays known for good, since nothing else tells that it was applied. */
    row.values[LEDGER_LIVE].number = entry->foreign || strcmp(state, EXCEPTION_OPEN) == 0;
    row.values[LEDGER_KIND] = value_of_text(entry->kind);
    row.values[LEDGER_FIELD] = value_of_text(entry->field);
    row.values[LEDGER_CAUSE] = value_of_text(entry->cause);
    store(book, LEDGER_CLOSING, &row);
}

void ledger_close(ledger *book, struct entry *entry, const char *state)
{
    store_state(book, entry, state);
    book->open_count -= entry->dismissed_at == 0;
    g_tree_remove(book->pages[entry->mapping].entries, &entry->key);
}

static void replace_text(char **text, const char *with)
{
    g_free(*text);
    *text = g_strdup(with);
}

void ledger_restate(ledger *book, struct entry *entry, struct fault fault)
{
    replace_text(&entry->kind, fault.kind);
    replace_text(&entry->field, fault.field);
    replace_text(&entry->cause, fault.cause);
    store_state(book, entry, EXCEPTION_OPEN);
}

void ledger_sweep(ledger *book, size_t mapping, struct bytes ancestor_key, bool spare_loaded)
{
    if (g_tree_nnodes(book->pages[mapping].entries) == 0 || (ancestor_key.length > 0 && is_history(book, mapping)))
        return;
    g_autoptr(GPtrArray) under = g_ptr_array_new();
    for (GTreeNode *node = g_tree_lower_bound(book->pages[mapping].entries, &ancestor_key); node != NULL;
         node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_value(node);
        if (!bytes_equal(ancestor_key, (struct bytes){entry->key.data, MIN(entry->key.length, ancestor_key.length)}))
            break;
        if (!spare_loaded || !entry->loaded)
            g_ptr_array_add(under, entry);
    }
    for (guint i = 0; i < under->len; i++)
        ledger_close(book, under->pdata[i], EXCEPTION_SUPERSEDED);
}

void ledger_close_since(ledger *book, size_t mapping, int64_t offset)
{
    g_autoptr(GPtrArray) since = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(book->pages[mapping].entries); node != NULL;
         node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_value(node);
        if (!entry->foreign && entry->commit_offset >= offset && first_partition(book, entry) == book->partition)
            g_ptr_array_add(since, entry);
    }
    for (guint i = 0; i < since->len; i++)
        ledger_close(book, since->pdata[i], EXCEPTION_SUPERSEDED);
}

static gboolean collect_foreign(gpointer key, gpointer value, gpointer found)
{
    (void)key;
    const struct entry *entry = value;
    if (entry->foreign && entry->dismissed_at == 0)
        g_ptr_array_add(found, value);
    return FALSE;
}

GPtrArray *ledger_open_foreign(const ledger *book)
{
    GPtrArray *found = g_ptr_array_new();
    for (size_t i = 0; i < book->mapping_count; i++)
        g_tree_foreach(book->pages[i].entries, collect_foreign, found);
    return found;
}
