/* The keys that consumers have a row for. Every one is on the shelf, since any mapping may be loaded some day. They are
 * read back, into the mirror, only where they are needed: for an ancestor's delete, for a filter, and in a load. */
#include "apply/targets/kafka/parts.h"

#include <xxhash.h>

#include "queue/sqlite_file.h"

/* The partitions share these. */
#define RECENT_KEYS ((size_t)2 * 1024 * 1024)
/* This many bytes of 0xFF sort after any rest of a logical key. */
#define HIGHEST_LENGTH 64

enum { FIND, PUT, REMOVE, LIST_UNDER, REMOVE_UNDER, LIST_GONE, REMOVE_GONE, DOUBT, STATEMENTS };
enum { FOUND_PARTITION, FOUND_DOUBTED, FOUND_KEY, FOUND_COLUMNS };

#define SELECT_KEYS "SELECT part, doubted, key, columns FROM keys WHERE mapping = ?1 AND "
static const char *const statement_texts[STATEMENTS] = {
    [FIND] = SELECT_KEYS "key = ?2",
    [PUT] = "INSERT OR REPLACE INTO keys VALUES (?1, ?2, ?3, 0, ?4)",
    [REMOVE] = "DELETE FROM keys WHERE mapping = ?1 AND key = ?2",
    [LIST_UNDER] = SELECT_KEYS "key >= ?2 AND key < ?3",
    [REMOVE_UNDER] = "DELETE FROM keys WHERE mapping = ?1 AND key >= ?2 AND key < ?3",
    [LIST_GONE] = SELECT_KEYS "doubted",
    [REMOVE_GONE] = "DELETE FROM keys WHERE mapping = ?1 AND doubted",
    [DOUBT] = "UPDATE keys SET doubted = 1 WHERE mapping = ?1",
};

struct live_keys {
    struct kafka_target *kafka;
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    uint64_t *recent; /* hashes of keys that are known to be on the shelf, so that most updates write nothing there */
    size_t recent_count;
    struct buffer columns, name, bound;
};

live_keys *keys_new(struct kafka_target *kafka, struct error *err)
{
    live_keys *keys = g_new0(live_keys, 1);
    keys->kafka = kafka;
    keys->db = mirror_database(kafka->held);
    keys->recent_count = (size_t)1 << g_bit_storage(RECENT_KEYS / (size_t)kafka->settings->partitions - 1);
    keys->recent = g_new0(uint64_t, keys->recent_count);
    bool ready = sqlite_file_execute(
        keys->db, "CREATE TABLE keys (mapping, key, part, doubted, columns, PRIMARY KEY (mapping, key)) WITHOUT ROWID",
        err);
    for (size_t i = 0; ready && i < STATEMENTS; i++) {
        keys->statements[i] = sqlite_file_prepare(keys->db, statement_texts[i], err);
        ready = keys->statements[i] != NULL;
    }
    if (!ready)
        g_clear_pointer(&keys, keys_free);
    return keys;
}

void keys_free(live_keys *keys)
{
    if (keys == NULL)
        return;
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(keys->statements[i]);
    buffer_free(&keys->columns);
    buffer_free(&keys->name);
    buffer_free(&keys->bound);
    g_free(keys->recent);
    g_free(keys);
}

void keys_forget_recent(live_keys *keys)
{
    g_free(keys->recent);
    keys->recent = g_new0(uint64_t, keys->recent_count);
}

static sqlite3_stmt *bind(live_keys *keys, int which, size_t mapping, struct bytes key)
{
    sqlite3_stmt *statement = keys->statements[which];
    sqlite3_bind_int64(statement, 1, (int64_t)mapping);
    if (key.data != NULL)
        sqlite3_bind_blob64(statement, 2, key.data, key.length, SQLITE_STATIC);
    return statement;
}

/* `status` is that of the statement's last step. */
static bool finish(const live_keys *keys, sqlite3_stmt *statement, int status, struct error *err)
{
    bool sound = status == SQLITE_DONE || status == SQLITE_ROW || sqlite_file_fail(keys->db, "use", err);
    sqlite3_reset(statement);
    return sound;
}

static bool run(const live_keys *keys, sqlite3_stmt *statement, struct error *err)
{
    return finish(keys, statement, sqlite3_step(statement), err);
}

static bool list_key(live_keys *keys, size_t mapping, struct bytes logical, int partition, struct bytes columns,
                     struct error *err)
{
    sqlite3_stmt *put = bind(keys, PUT, mapping, logical);
    sqlite3_bind_int(put, 3, partition);
    sqlite3_bind_blob64(put, 4, columns.data, columns.length, SQLITE_STATIC);
    return run(keys, put, err);
}

struct listed {
    struct share *share; /* on whose shelf it is; NULL if it is not listed */
    bool is_doubted;
};

static bool find(live_keys *keys, size_t mapping, struct bytes logical, struct listed *found, struct error *err)
{
    sqlite3_stmt *select = bind(keys, FIND, mapping, logical);
    int status = sqlite3_step(select);
    if (status == SQLITE_ROW)
        *found = (struct listed){&keys->kafka->shares[sqlite3_column_int(select, FOUND_PARTITION)],
                                 sqlite3_column_int(select, FOUND_DOUBTED) != 0};
    return finish(keys, select, status, err);
}

struct listing {
    live_keys *keys;
    struct share *share;
    bool replaced; /* the mappings that only a load needs, and not those that always are needed */
};

static bool is_wanted(const struct channel *channel, bool replaced)
{
    return replaced ? channel->is_replaced && !channel->lists_keys : channel->lists_keys;
}

/* A key that has moved is deleted on one shelf and live on another. */
static bool list_record(void *context, const struct shelf_record *record, struct error *err)
{
    const struct listing *listing = context;
    live_keys *keys = listing->keys;
    struct avro_cursor in = avro_cursor_over(record->key);
    struct bytes name = avro_take_bytes(&in), logical = avro_take_bytes(&in);
    for (size_t i = 0; !in.failed && i < keys->kafka->settings->mapping_count; i++) {
        const struct channel *channel = &keys->kafka->channels[i];
        struct listed found = {0};
        if (!is_wanted(channel, listing->replaced) || !bytes_equal(name, bytes_of_text(channel->mapping->name)))
            continue;
        if (record->value.data != NULL)
            return list_key(keys, i, logical, listing->share->partition, record->value, err);
        return find(keys, i, logical, &found, err) &&
               (found.share != listing->share || run(keys, bind(keys, REMOVE, i, logical), err));
    }
    return true;
}

static bool list_all(live_keys *keys, bool replaced, struct error *err)
{
    struct kafka_target *kafka = keys->kafka;
    bool any = false;
    for (size_t i = 0; i < kafka->settings->mapping_count; i++)
        any |= is_wanted(&kafka->channels[i], replaced);
    for (struct share *share = kafka->shares; any && share < kafka->shares + kafka->settings->partitions; share++) {
        if (share->writer == NULL || (share->has_keys && !replaced))
            continue;
        if ((sqlite3_get_autocommit(keys->db) && !sqlite_file_execute(keys->db, "BEGIN", err)) ||
            !shelf_read_all(kafka, SHELF_KEYS, share, list_record, &(struct listing){keys, share, replaced}, err))
            return false;
        share->has_keys = true;
    }
    return true;
}

bool keys_prepare(live_keys *keys, struct error *err)
{
    return list_all(keys, false, err);
}

bool keys_doubt(live_keys *keys, struct error *err)
{
    if (!list_all(keys, false, err) || !list_all(keys, true, err))
        return false;
    for (size_t i = 0; i < keys->kafka->settings->mapping_count; i++) {
        struct channel *channel = &keys->kafka->channels[i];
        channel->lists_keys |= channel->is_replaced;
        if (channel->is_replaced && !run(keys, bind(keys, DOUBT, i, (struct bytes){0}), err))
            return false;
    }
    keys_forget_recent(keys);
    return true;
}

/* Each column has its type and scale, since it may be read under a later layout. */
static struct bytes encode_columns(live_keys *keys, const struct live_key *key)
{
    keys->columns.length = 0;
    for (size_t i = 0; i < key->form->key_count; i++) {
        const struct column *column = &key->form->columns[i];
        avro_put_long(&keys->columns, column->type);
        avro_put_long(&keys->columns, column->scale);
        row_put_value(&keys->columns, column, &key->values[key->form->places[i]]);
    }
    return buffer_bytes(&keys->columns);
}

static bool decode_column(struct avro_cursor *in, const struct column *column, struct value *value)
{
    struct column stored = {.type = (enum column_type)avro_take_up_to(in, COLUMN_JSON)};
    stored.scale = (int)avro_take_up_to(in, column->scale);
    size_t left = (size_t)(in->end - in->at);
    if (in->failed || stored.type != column->type || left < CELL_HEADER || left < cell_size(in->at))
        return false;
    size_t length = read_be32(in->at);
    if (!column_is_bytes(column) && length != 8 && length != 16)
        return false;
    stored.precision = length == 16 ? MOST_INTEGER_DIGITS + 1 : 0;
    *value = cell_value(in->at, &stored);
    for (; stored.scale < column->scale; stored.scale++)
        value->number = (int128)((uint128)value->number * 10);
    in->at += cell_size(in->at);
    return true;
}

/* False if the key has another shape now, so that no event could name it. */
static bool decode_columns(struct bytes columns, const struct form *form, struct value *values)
{
    struct avro_cursor in = avro_cursor_over(columns);
    for (size_t i = 0; i < form->key_count; i++) {
        if (!decode_column(&in, &form->columns[i], &values[form->places[i]]))
            return false;
    }
    return in.at == in.end;
}

static bool shelve(live_keys *keys, const struct live_key *key, struct share *share, struct bytes columns,
                   struct error *err)
{
    keys->name.length = 0;
    avro_put_bytes(&keys->name, bytes_of_text(keys->kafka->channels[key->mapping].mapping->name));
    avro_put_bytes(&keys->name, key->logical);
    return shelf_write(keys->kafka, share, SHELF_KEYS,
                       &(struct shelf_record){bytes_of_text("key"), buffer_bytes(&keys->name), columns}, err);
}

static uint64_t hash_of(const struct live_key *key)
{
    return XXH3_64bits_withSeed(key->logical.data, key->logical.length,
                                key->mapping << 20 | (size_t)key->share->partition);
}

static uint64_t *recent_slot(const live_keys *keys, uint64_t hash)
{
    return &keys->recent[hash & (keys->recent_count - 1)];
}

void keys_expect(const live_keys *keys, const struct live_key *key)
{
    __builtin_prefetch(recent_slot(keys, hash_of(key)), 1);
}

static bool unshelve(live_keys *keys, const struct live_key *key, struct share *share, struct error *err)
{
    struct live_key shelved = *key;
    shelved.share = share;
    *recent_slot(keys, hash_of(&shelved)) = 0;
    return shelve(keys, key, share, (struct bytes){0}, err);
}

bool keys_put(live_keys *keys, const struct live_key *key, bool is_first, struct error *err)
{
    const struct channel *channel = &keys->kafka->channels[key->mapping];
    uint64_t hash = hash_of(key);
    struct listed found = {0};
    if (*recent_slot(keys, hash) == hash && !is_first)
        return true;
    *recent_slot(keys, hash) = hash;
    if (channel->lists_keys && !find(keys, key->mapping, key->logical, &found, err))
        return false;
    if (is_first && found.share != NULL && !found.is_doubted)
        return error_set(err, ERROR_DATA, "conflict: mapping \"%s\" already has a row with this key",
                         channel->mapping->name);
    if (found.share == key->share && !found.is_doubted)
        return true;
    struct bytes columns = encode_columns(keys, key);
    if (channel->lists_keys && !list_key(keys, key->mapping, key->logical, key->share->partition, columns, err))
        return false;
    return found.share == key->share || ((found.share == NULL || unshelve(keys, key, found.share, err)) &&
                                         shelve(keys, key, key->share, columns, err));
}

bool keys_remove(live_keys *keys, const struct live_key *key, bool *was_live, struct error *err)
{
    struct listed found = {0};
    if (!keys->kafka->channels[key->mapping].lists_keys)
        found.share = key->share;
    else if (!find(keys, key->mapping, key->logical, &found, err) ||
             !run(keys, bind(keys, REMOVE, key->mapping, key->logical), err))
        return false;
    *was_live = found.share != NULL;
    return found.share == NULL || unshelve(keys, key, found.share, err);
}

static struct bytes column_bytes(sqlite3_stmt *select, int place)
{
    const uint8_t *data = sqlite3_column_blob(select, place);
    return (struct bytes){data, (size_t)sqlite3_column_bytes(select, place)};
}

static sqlite3_stmt *bind_range(live_keys *keys, int which, const struct live_key *under)
{
    sqlite3_stmt *statement = bind(keys, which, under->mapping, under->logical);
    if (under->logical.data != NULL)
        sqlite3_bind_blob64(statement, 3, keys->bound.data, keys->bound.length, SQLITE_STATIC);
    return statement;
}

bool keys_sweep(live_keys *keys, const struct live_key *under, key_visitor visit, void *context, struct error *err)
{
    bool gone = under->logical.data == NULL, any = false;
    keys->bound.length = 0;
    if (!gone)
        buffer_append(&keys->bound, under->logical.data, under->logical.length);
    memset(buffer_extend(&keys->bound, HIGHEST_LENGTH), 0xFF, HIGHEST_LENGTH);
    sqlite3_stmt *select = bind_range(keys, gone ? LIST_GONE : LIST_UNDER, under);
    int status;
    for (; (status = sqlite3_step(select)) == SQLITE_ROW; any = true) {
        struct live_key key = {under->mapping, under->form,
                               &keys->kafka->shares[sqlite3_column_int(select, FOUND_PARTITION)],
                               column_bytes(select, FOUND_KEY), under->form->before};
        if (!unshelve(keys, &key, key.share, err) ||
            (decode_columns(column_bytes(select, FOUND_COLUMNS), key.form, key.form->before) &&
             !visit(context, &key, err))) {
            sqlite3_reset(select);
            return false;
        }
    }
    return finish(keys, select, status, err) &&
           (!any || run(keys, bind_range(keys, gone ? REMOVE_GONE : REMOVE_UNDER, under), err));
}
