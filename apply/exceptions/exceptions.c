#include "apply/exceptions/exceptions.h"

#include "apply/exceptions/ledger.h"
#include "apply/state.h"

/* `*exists` is false while there is no ledger. */
static struct target *open_ledger(const struct apply_settings *settings, bool writes, bool *exists, struct error *err)
{
    g_autoptr(target) handle = target_open(settings->target, writes, err);
    g_auto(buffer) saved = {0};
    /* Reading the checkpoint refuses the tables of a later release. */
    bool opened = handle != NULL && state_open(handle, false, exists, err) &&
                  (!*exists || state_read_checkpoint(handle, settings->pipeline, 0, &saved, err)) &&
                  ledger_table_open(handle, false, exists, err);
    return opened ? g_steal_pointer(&handle) : NULL;
}

static struct ledger_row key_of(const struct apply_settings *settings, const json_t *exception)
{
    return (struct ledger_row){{[LEDGER_PIPELINE] = value_of_text(settings->pipeline),
                                [LEDGER_PARTITION] = {.number = json_member_integer(exception, "partition")},
                                [LEDGER_ID] = value_of_text(json_member_text(exception, "id"))}};
}

struct listing {
    struct exception_filter filter;
    GPtrArray *found;
};

static bool passes(const char *wanted, struct bytes value)
{
    return wanted == NULL || bytes_equal(bytes_of_text(wanted), value);
}

static void list_row(void *context, const struct ledger_row *row)
{
    const struct listing *listing = context;
    const struct value *values = row->values;
    struct bytes state =
        values[LEDGER_DISMISSED_AT].number != 0 ? bytes_of_text("dismissed") : values[LEDGER_STATE].bytes;
    struct bytes field = values[LEDGER_FIELD].bytes;
    if (!passes(listing->filter.state, state) || !passes(listing->filter.mapping, values[LEDGER_MAPPING].bytes))
        return;
    g_ptr_array_add(
        listing->found,
        json_pack(
            "{so so so so so so so so so si sI sI}", "id", json_of_text(values[LEDGER_ID].bytes), "state",
            json_of_text(state), "mapping", json_of_text(values[LEDGER_MAPPING].bytes), "kind",
            json_of_text(values[LEDGER_KIND].bytes), "field", field.length > 0 ? json_of_text(field) : json_null(),
            "cause", json_of_text(values[LEDGER_CAUSE].bytes), "operation",
            json_of_text(values[LEDGER_OPERATION].bytes), "key", json_of_hex(values[LEDGER_SOURCE_KEY].bytes), "time",
            json_of_time((int64_t)values[LEDGER_COMMIT_TIME].number), "partition", (int)values[LEDGER_PARTITION].number,
            "commit_offset", (json_int_t)values[LEDGER_COMMIT_OFFSET].number, "ordinal",
            (json_int_t)values[LEDGER_ORDINAL].number));
}

static int compare_places(gconstpointer a, gconstpointer b)
{
    static const char *const members[] = {"partition", "commit_offset", "ordinal"};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        int64_t left = json_member_integer(*(json_t *const *)a, members[i]),
                right = json_member_integer(*(json_t *const *)b, members[i]);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

static bool check_filter(const struct apply_settings *settings, struct exception_filter *filter, struct error *err)
{
    static const char *const states[] = {EXCEPTION_OPEN, EXCEPTION_RECYCLED, EXCEPTION_SUPERSEDED, "dismissed", NULL};
    if (filter->state != NULL && !g_strv_contains(states, filter->state))
        return error_set(err, ERROR_CONFIG, "\"%s\" is no state: use open, recycled, superseded or dismissed",
                         filter->state);
    size_t index;
    if (filter->mapping == NULL)
        return true;
    if (!mapping_find(settings->mappings, settings->mapping_count, filter->mapping, &index, err))
        return false;
    filter->mapping = settings->mappings[index]->name;
    return true;
}

json_t *exceptions_list(const struct apply_settings *settings, struct exception_filter filter, struct error *err)
{
    if (!check_filter(settings, &filter, err))
        return NULL;
    bool exists = false;
    g_autoptr(target) handle = open_ledger(settings, false, &exists, err);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    struct ledger_row key = key_of(settings, NULL);
    bool read = handle != NULL && (!exists || ledger_table_read(handle, LEDGER_LISTING, &key, 1, list_row,
                                                                &(struct listing){filter, found}, err));
    g_ptr_array_sort(found, compare_places);
    g_autoptr(json_t) list = json_array();
    for (guint i = 0; i < found->len; i++)
        json_array_append_new(list, found->pdata[i]);
    return read ? g_steal_pointer(&list) : NULL;
}

static bool read_diverted(struct target *handle, const struct apply_settings *settings, const json_t *exception,
                          struct buffer *message, struct diverted *diverted, struct error *err)
{
    struct ledger_row key = key_of(settings, exception);
    message->length = 0;
    return ledger_table_read_message(handle, &key, message, err) &&
           diverted_decode(diverted, buffer_bytes(message), err);
}

bool exceptions_read_change(const struct apply_settings *settings, const json_t *exception, struct buffer *change,
                            struct error *err)
{
    bool exists = false;
    g_autoptr(target) handle = open_ledger(settings, false, &exists, err);
    g_auto(buffer) message = {0};
    struct diverted diverted;
    if (handle == NULL || !read_diverted(handle, settings, exception, &message, &diverted, err))
        return false;
    buffer_append(change, diverted.exception.exception.change.data, diverted.exception.exception.change.length);
    return true;
}

bool exceptions_dismiss(const struct apply_settings *settings, const json_t *exceptions, int64_t *count,
                        struct error *err)
{
    bool exists = false;
    const struct table *table = ledger_table(LEDGER_DISMISSING);
    g_autoptr(batch) rows = batch_new(&table, 1);
    g_auto(buffer) cells = {0};
    size_t index, done;
    const json_t *exception;
    json_array_foreach (exceptions, index, exception) {
        struct ledger_row row = key_of(settings, exception);
        row.values[LEDGER_STATE] = value_of_text(EXCEPTION_OPEN);
        row.values[LEDGER_DISMISSED_AT].number = g_get_real_time();
        ledger_row_encode(&row, LEDGER_DISMISSING, &cells);
        batch_add(
            rows, 0, false,
            &(struct row_change){.action = ROW_UPDATE, .cells = buffer_bytes(&cells), .key_count = table->key_count});
    }
    struct plan plan = batch_plan(rows, false);
    *count = 0;
    if (plan.count == 0)
        return true;
    g_autoptr(target) handle = open_ledger(settings, true, &exists, err);
    if (handle == NULL || !handle->ops->write(handle, plan.steps, plan.count, &done, err) ||
        !handle->ops->commit(handle, err))
        return false;
    *count = plan.steps[0].affected;
    return true;
}

static queue_writer *open_topic(queue *handle, const char *topic, int partitions, struct error *err)
{
    return queue_ensure_topic(handle, topic, partitions, RETAIN_A_WEEK, err)
               ? queue_writer_open(handle, topic, partitions, err)
               : NULL;
}

bool exceptions_recycle(const struct apply_settings *settings, const json_t *exceptions, struct error *err)
{
    bool exists = false;
    g_autoptr(target) database = open_ledger(settings, false, &exists, err);
    g_autoptr(queue) handle =
        database != NULL
            ? queue_open(settings->queue, (struct queue_use){.writes = true, .patience = settings->patience}, err)
            : NULL;
    g_autoptr(queue_writer) commits =
        handle != NULL ? open_topic(handle, settings->uow_topic, settings->partitions, err) : NULL;
    g_autoptr(queue_writer) changes =
        commits != NULL ? open_topic(handle, settings->topic, settings->partitions, err) : NULL;
    if (changes == NULL)
        return false;
    g_auto(buffer) message = {0};
    g_auto(buffer) last_commit = {0};
    size_t index;
    const json_t *exception;
    json_array_foreach (exceptions, index, exception) {
        int partition = (int)CLAMP(json_member_integer(exception, "partition"), 0, settings->partitions - 1);
        struct diverted diverted;
        if (!read_diverted(database, settings, exception, &message, &diverted, err))
            return false;
        struct bytes commit = diverted.exception.exception.commit;
        if ((!bytes_equal(commit, buffer_bytes(&last_commit)) &&
             !queue_write(commits, partition, &(struct queue_record){.value = commit}, err)) ||
            !queue_write(changes, partition, &(struct queue_record){.value = diverted.encoded}, err))
            return false;
        last_commit.length = 0;
        buffer_append(&last_commit, commit.data, commit.length);
    }
    return queue_flush(commits, err) && queue_flush(changes, err);
}
