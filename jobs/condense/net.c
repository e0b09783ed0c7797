#include "jobs/condense/net.h"

/* What a run of changes to one key shows to outsiders, beside the last one's after image. It follows a net entry. */
struct outline {
    enum operation operation;
    bool cancelled;
    struct bytes before;
};

/* The changes to one key so far that the last of them stands for. */
struct run {
    int64_t changes;
    struct buffer key, first, last; /* the sort key, the first's message, and the last's entry */
    bool unsure;                    /* whether the row was there cannot be told from the first */
};

struct netter {
    row_maker *judge;
    struct work_file key_file, commit_file;
    sorter *by_key, *by_commit; /* NULL between cuts */
    int64_t size;
    struct run run;
    struct buffer key, payload, outline;
};

netter *netter_new(const struct apply_settings *settings, struct work_file by_key, struct work_file by_commit,
                   struct error *err)
{
    row_maker *judge = row_maker_new(settings, 0, NULL, err);
    if (judge == NULL)
        return NULL;
    netter *net = g_new(netter, 1);
    *net = (netter){.judge = judge,
                    .key_file = {by_key.path, by_key.memory / 2, false},
                    .commit_file = {by_commit.path, by_commit.memory / 2, false}};
    return net;
}

void netter_free(netter *net)
{
    if (net == NULL)
        return;
    struct buffer *buffers[] = {&net->run.key, &net->run.first, &net->run.last,
                                &net->key,     &net->payload,   &net->outline};
    for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
        buffer_free(buffers[i]);
    sorter_free(net->by_key);
    sorter_free(net->by_commit);
    row_maker_free(net->judge);
    g_free(net);
}

static struct bytes encode(netter *net, const struct condensed_entry *entry, struct bytes outline)
{
    net->payload.length = 0;
    entry_encode(entry, outline.length, &net->payload);
    buffer_append(&net->payload, outline.data, outline.length);
    return buffer_bytes(&net->payload);
}

static struct bytes decode(struct bytes payload, struct condensed_entry *entry)
{
    struct avro_cursor in = avro_cursor_over(payload);
    return entry_decode(&in, entry);
}

static bool keep(netter *net, const struct condensed_entry *entry, struct bytes outline, struct error *err)
{
    uint8_t place[16];
    write_be64(place, (uint64_t)entry->offset);
    write_be64(place + 8, (uint64_t)entry->ordinal);
    return sorter_add(net->by_commit, (struct bytes){place, sizeof place}, encode(net, entry, outline), err);
}

bool netter_add(netter *net, const struct condensed_entry *entry, const struct change *change, struct error *err)
{
    if (net->by_key == NULL && ((net->by_key = sorter_open(net->key_file, err)) == NULL ||
                                (net->by_commit = sorter_open(net->commit_file, err)) == NULL))
        return false;
    net->size += (int64_t)(entry->message.length + entry->marker.length);
    if (change == NULL)
        return keep(net, entry, (struct bytes){0}, err);
    net->key.length = 0;
    avro_put_bytes(&net->key, change->source);
    buffer_append(&net->key, change->key.data, change->key.length);
    return sorter_add(net->by_key, buffer_bytes(&net->key), encode(net, entry, (struct bytes){0}), err);
}

int64_t netter_size(const netter *net)
{
    return net->size;
}

static struct outline outline_of(const struct run *run, const struct change *first, const struct change *last)
{
    bool was_absent = first->operation == OPERATION_INSERT && !run->unsure;
    if (change_removes(last))
        return (struct outline){run->unsure ? OPERATION_CASCADE : OPERATION_DELETE, was_absent, first->before};
    return (struct outline){was_absent    ? OPERATION_INSERT
                            : run->unsure ? OPERATION_UPSERT
                                          : OPERATION_UPDATE,
                            false, first->before};
}

static bool end_run(netter *net, struct error *err)
{
    struct run *run = &net->run;
    struct condensed_entry entry;
    struct message first, last;
    int64_t changes = run->changes;
    run->changes = 0;
    if (changes == 0)
        return true;
    decode(buffer_bytes(&run->last), &entry);
    net->outline.length = 0;
    entry.is_net = changes > 1;
    if (entry.is_net) {
        if (!message_decode(buffer_bytes(&run->first), &first, err) || !message_decode(entry.message, &last, err))
            return false;
        struct outline outline = outline_of(run, &first.change, &last.change);
        if (!rows_share_layout(net->judge, last.change.source, first.position.time, last.position.time))
            outline.before = (struct bytes){0};
        avro_put_long(&net->outline, outline.operation);
        avro_put_long(&net->outline, outline.cancelled);
        avro_put_optional(&net->outline, outline.before);
    }
    return keep(net, &entry, buffer_bytes(&net->outline), err);
}

static void replace(struct buffer *kept, struct bytes with)
{
    kept->length = 0;
    buffer_append(kept, with.data, with.length);
}

static void extend_run(struct run *run, const struct sorted_record *record, const struct condensed_entry *entry,
                       const struct change *change)
{
    if (run->changes++ == 0) {
        replace(&run->key, record->key);
        replace(&run->first, entry->message);
        run->unsure = entry->unsure || change->operation == OPERATION_UPSERT;
    } else if (change->organization == ORGANIZATION_IMS && change->operation == OPERATION_INSERT) {
        /* An ancestor's delete came between. */
        run->unsure = true;
    }
    replace(&run->last, record->payload);
}

static bool reduce_one(netter *net, const struct sorted_record *record, struct error *err)
{
    struct condensed_entry entry;
    struct message change;
    decode(record->payload, &entry);
    if (!message_decode(entry.message, &change, err))
        return false;
    enum standing standing = rows_judge(net->judge, &change);
    if ((standing == STANDS_ALONE || !bytes_equal(record->key, buffer_bytes(&net->run.key))) && !end_run(net, err))
        return false;
    extend_run(&net->run, record, &entry, &change.change);
    return standing == STANDS_FOR_ANY || end_run(net, err);
}

static bool give_one(row_maker *rows, struct bytes payload, struct error *err)
{
    struct condensed_entry entry;
    struct avro_cursor outline = avro_cursor_over(decode(payload, &entry));
    struct message change, marker;
    if (entry.kind != ENTRY_CHANGE || entry.fate != ENTRY_COMMITTED)
        return rows_put(rows, &entry, NULL, err);
    if (!entry_open_change(&entry, &change, &marker, err))
        return false;
    struct shown_change shown = {&change, marker.marker.order_time, false};
    if (entry.is_net) {
        change.change.operation = (enum operation)avro_take_up_to(&outline, OPERATION_UPSERT);
        shown.cancelled = avro_take_long(&outline) != 0;
        change.change.before = avro_take_optional(&outline);
    }
    return rows_put(rows, &entry, &shown, err);
}

/* Finishes and frees the sorter. */
static sorted_reader *read_back(sorter **sort, struct work_file file, struct error *err)
{
    g_autoptr(sorter) finished = g_steal_pointer(sort);
    return sorter_finish(finished, err) ? sorted_open(file, err) : NULL;
}

static bool reduce(netter *net, struct error *err)
{
    g_autoptr(sorted_reader) reader = read_back(&net->by_key, net->key_file, err);
    struct sorted_record record;
    enum sorted_step step = SORTED_FAILED;
    while (reader != NULL && (step = sorted_read(reader, &record, err)) == SORTED_RECORD) {
        if (!reduce_one(net, &record, err))
            return false;
    }
    return step == SORTED_END && end_run(net, err);
}

bool netter_give(netter *net, row_maker *rows, struct error *err)
{
    if (net->by_key == NULL)
        return true;
    net->size = 0;
    g_autoptr(sorted_reader) reader = reduce(net, err) ? read_back(&net->by_commit, net->commit_file, err) : NULL;
    struct sorted_record record;
    enum sorted_step step = SORTED_FAILED;
    while (reader != NULL && (step = sorted_read(reader, &record, err)) == SORTED_RECORD) {
        if (!give_one(rows, record.payload, err))
            return false;
    }
    return step == SORTED_END;
}
