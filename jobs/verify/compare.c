/* The third phase: merges the two sorted sides, and writes what does not match to a work file. */
#include <inttypes.h>
#include <xxhash.h>

#include "apply/exceptions/ledger_table.h"
#include "jobs/verify/describe.h"

struct side {
    sorted_reader *reader;
    struct sorted_record now; /* its key is absent at the end */
    struct buffer last_key;   /* of the record before */
};

struct outcome_counts {
    int64_t matching, mendable, findings[FINDING_KINDS];
    bool is_compared;
};

struct merge {
    const struct verify *run;
    struct side expected, found;
    int64_t last_record;
    GHashTable *by_record, *by_row; /* of struct known_exception: by table and source key, and by table and stale key */
    sorter *findings;
    struct outcome_counts *counts;
    struct buffer scratch, payload, text;
};

static bool advance(struct side *side, struct error *err)
{
    side->last_key.length = 0;
    buffer_append(&side->last_key, side->now.key.data, side->now.key.length);
    enum sorted_step step = sorted_read(side->reader, &side->now, err);
    if (step != SORTED_RECORD)
        side->now = (struct sorted_record){0};
    return step != SORTED_FAILED;
}

static bool repeats_key(const struct side *side)
{
    return bytes_equal(side->now.key, buffer_bytes(&side->last_key));
}

static GBytes *exception_key(struct merge *merge, int table, struct bytes key)
{
    sort_key_put(&merge->scratch, table, key);
    return g_bytes_new(merge->scratch.data, merge->scratch.length);
}

static void free_exception(gpointer data)
{
    g_free(((struct known_exception *)data)->id);
    g_free(data);
}

static struct value ledger_value(struct bytes row, enum ledger_column column)
{
    return cell_value(row.data + cells_size(row.data, column), &ledger_table(LEDGER_LISTING)->columns[column]);
}

static void note_exception(struct merge *merge, GHashTable *index, int table, struct bytes row, enum ledger_column key)
{
    struct known_exception *known = g_new(struct known_exception, 1);
    *known = (struct known_exception){bytes_to_text(ledger_value(row, LEDGER_ID).bytes),
                                      ledger_value(row, LEDGER_DISMISSED_AT).number != 0};
    g_hash_table_replace(index, exception_key(merge, table, ledger_value(row, key).bytes), known);
}

static bool read_exceptions(struct merge *merge, struct error *err)
{
    while (merge->found.now.key.data != NULL && sort_key_table(merge->found.now.key) == TABLE_OF_EXCEPTIONS) {
        struct bytes row = merge->found.now.payload;
        for (size_t i = 0; i < merge->run->table_count; i++) {
            if (!bytes_equal(ledger_value(row, LEDGER_MAPPING).bytes,
                             bytes_of_text(merge->run->tables[i].lane.mapping->name)))
                continue;
            note_exception(merge, merge->by_record, (int)i, row, LEDGER_SOURCE_KEY);
            note_exception(merge, merge->by_row, (int)i, row, LEDGER_STALE_KEY);
        }
        if (!advance(&merge->found, err))
            return false;
    }
    return true;
}

/* No statement can name a row by a key that is null or odd. */
static bool can_be_named(const struct table *table, const uint8_t *cell)
{
    for (size_t i = 0; i < table->key_count; cell += cell_size(cell), i++) {
        if (read_be32(cell) == NULL_CELL || cell_odd_text(cell, &table->columns[i]).data != NULL)
            return false;
    }
    return true;
}

/* A row with an open exception is the ledger's to mend. Deleting one of two rows with a key would delete both. */
static enum remedy remedy_for(const struct checked_table *table, const struct sighting *seen)
{
    if (table->is_history || seen->kind >= FINDING_INVALID || seen->is_repeat ||
        (seen->exception != NULL && !seen->exception->dismissed))
        return REMEDY_NONE;
    if (seen->kind != FINDING_EXTRA)
        return REMEDY_WRITE;
    return can_be_named(seen->table, seen->found.data) ? REMEDY_DELETE : REMEDY_NONE;
}

static bool store(struct merge *merge, int table, const struct sighting *seen, struct error *err)
{
    const struct expected_row *expected = seen->expected;
    struct finding_head head = {
        .table = (uint32_t)table, .kind = seen->kind, .remedy = remedy_for(&merge->run->tables[table], seen)};
    struct bytes key = expected != NULL
                           ? expected->key
                           : (struct bytes){seen->found.data, cells_size(seen->found.data, seen->table->key_count)};
    head.key_hash = expected != NULL ? expected->head.key_hash : XXH3_64bits(key.data, key.length);
    head.image_hash = expected != NULL ? expected->head.image_hash : 0;
    merge->payload.length = merge->text.length = 0;
    buffer_extend(&merge->payload, sizeof head);
    buffer_append(&merge->payload, key.data, key.length);
    if (expected != NULL && head.remedy == REMEDY_WRITE)
        buffer_append(&merge->payload, expected->rest.data, expected->rest.length);
    head.cells_length = (uint32_t)(merge->payload.length - sizeof head);
    sighting_describe(seen, &merge->payload, &merge->text);
    head.json_length = (uint32_t)(merge->payload.length - sizeof head - head.cells_length);
    buffer_append(&merge->payload, merge->text.data, merge->text.length);
    memcpy(merge->payload.data, &head, sizeof head);
    merge->counts[table].findings[seen->kind]++;
    merge->counts[table].mendable += head.remedy != REMEDY_NONE;
    return sorter_add(merge->findings, bytes_of_text(""), buffer_bytes(&merge->payload), err);
}

struct finding finding_read(struct bytes stored)
{
    struct finding found;
    memcpy(&found.head, stored.data, sizeof found.head);
    found.cells = (struct bytes){stored.data + sizeof found.head, found.head.cells_length};
    found.json = (struct bytes){found.cells.data + found.cells.length, found.head.json_length};
    found.text = (struct bytes){found.json.data + found.json.length,
                                stored.length - sizeof found.head - found.cells.length - found.json.length};
    return found;
}

static bool judge_record(struct merge *merge, struct bytes found, struct error *err)
{
    int table = sort_key_table(merge->expected.now.key);
    const struct checked_table *checked = &merge->run->tables[table];
    struct expected_row row = expected_row_read(merge->expected.now.payload);
    if (!checked->is_history && row.key.length > 0 && repeats_key(&merge->expected)) {
        g_autofree char *key = row_describe_key(&checked->compared, row.key.data, checked->compared.key_count);
        error_set(err, ERROR_DATA, "duplicate key in \"%s\": record %" PRId64 " has the key of record %" PRId64 ", %s",
                  merge->run->request->file.path, row.head.record, merge->last_record, key);
        return error_set_hint(err, "Check that the file holds one unload, once, and the mapping's \"key\".");
    }
    merge->last_record = row.head.record;
    if (!merge->counts[table].is_compared)
        return true;
    if (!row.head.is_invalid && found.data != NULL &&
        rests_equal(&checked->compared, row.rest,
                    (struct bytes){found.data + row.key.length, found.length - row.key.length})) {
        merge->counts[table].matching++;
        return true;
    }
    g_autoptr(GBytes) key = exception_key(merge, table, row.source_key);
    struct sighting seen = {.table = &checked->compared,
                            .expected = &row,
                            .found = found,
                            .exception = g_hash_table_lookup(merge->by_record, key)};
    if (row.head.is_invalid)
        seen.kind = seen.exception != NULL ? FINDING_EXCEPTED : FINDING_INVALID;
    else
        seen.kind = found.data != NULL ? FINDING_DIFFERING : FINDING_MISSING;
    return store(merge, table, &seen, err);
}

static bool judge_extra_row(struct merge *merge, struct error *err)
{
    const struct sorted_record *row = &merge->found.now;
    int table = sort_key_table(row->key);
    const struct checked_table *checked = &merge->run->tables[table];
    g_autoptr(GBytes) key = g_bytes_new(row->key.data, row->key.length);
    struct sighting seen = {.table = &checked->compared,
                            .kind = FINDING_EXTRA,
                            .found = row->payload,
                            .exception = g_hash_table_lookup(merge->by_row, key),
                            .is_repeat = !checked->is_history && repeats_key(&merge->found)};
    return !merge->counts[table].is_compared || store(merge, table, &seen, err);
}

static bool merge_sides(job *current, struct merge *merge, struct error *err)
{
    struct side *expected = &merge->expected, *found = &merge->found;
    int64_t done = 0, total = sorted_count(expected->reader) + sorted_count(found->reader);
    bool sound = advance(expected, err) && advance(found, err) && read_exceptions(merge, err);
    while (sound && (expected->now.key.data != NULL || found->now.key.data != NULL)) {
        int order = found->now.key.data == NULL      ? -1
                    : expected->now.key.data == NULL ? 1
                                                     : sorter_compare(expected->now.key, found->now.key);
        done += order == 0 ? 2 : 1;
        sound = (order > 0 ? judge_extra_row(merge, err)
                           : judge_record(merge, order == 0 ? found->now.payload : (struct bytes){0}, err)) &&
                (order > 0 || advance(expected, err)) && (order < 0 || advance(found, err)) &&
                job_progress(current, done, total, err);
    }
    return sound && sorter_finish(merge->findings, err);
}

static void record_counts(job *current, const struct merge *merge)
{
    for (size_t i = 0; i < merge->run->table_count; i++) {
        verify_add_count(current, merge->run, i, "matching", merge->counts[i].matching);
        verify_add_count(current, merge->run, i, "mendable", merge->counts[i].mendable);
        for (int kind = 0; kind < FINDING_KINDS; kind++)
            verify_add_count(current, merge->run, i, finding_names[kind], merge->counts[i].findings[kind]);
    }
}

bool verify_compare(job *current, void *context, struct error *err)
{
    const struct verify *run = context;
    struct work_file spool = job_new_file(current, FILE_FINDINGS);
    spool.memory /= 2;
    g_autoptr(sorted_reader) expected = sorted_open(job_file(current, FILE_EXPECTED), err);
    g_autoptr(sorted_reader) found = expected != NULL ? sorted_open(job_file(current, FILE_FOUND), err) : NULL;
    g_autoptr(sorter) findings = found != NULL ? sorter_open(spool, err) : NULL;
    g_autoptr(GHashTable) by_record =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_exception);
    g_autoptr(GHashTable) by_row =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, free_exception);
    g_autofree struct outcome_counts *counts = g_new0(struct outcome_counts, run->table_count);
    for (size_t i = 0; i < run->table_count; i++)
        counts[i].is_compared = json_is_true(json_object_get(verify_counts(current, run, i), "compared"));
    struct merge merge = {.run = run,
                          .expected.reader = expected,
                          .found.reader = found,
                          .by_record = by_record,
                          .by_row = by_row,
                          .findings = findings,
                          .counts = counts};
    bool merged = findings != NULL && merge_sides(current, &merge, err);
    if (merged)
        record_counts(current, &merge);
    struct buffer *buffers[] = {&merge.expected.last_key, &merge.found.last_key, &merge.scratch, &merge.payload,
                                &merge.text};
    for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
        buffer_free(buffers[i]);
    return merged;
}
