#include "capture/log/describe.h"

#include "base/clock.h"
#include "capture/cics/record.h"
#include "capture/ims/call.h"
#include "capture/ims/record.h"
#include "capture/log/names.h"

static void set_text(json_t *object, const char *member, const char *text)
{
    json_object_set_new(object, member, json_string(text));
}

static void set_name(json_t *object, const char *member, const uint8_t *name, size_t length)
{
    char text[CICS_DATASET_LENGTH + 1];
    name_copy(text, name, length);
    set_text(object, member, text);
}

static void set_number(json_t *object, const char *member, uint64_t number)
{
    json_object_set_new(object, member, json_integer((json_int_t)number));
}

static void describe_cics(json_t *object, const struct log_record *item)
{
    struct cics_record record;
    struct error err;
    bool fits = cics_record_parse(item->data, &record, &err);
    set_text(object, "type", cics_kind_name(record.kind));
    if (item->block.known) {
        set_name(object, "region", item->block.applid, LOG_NAME_LENGTH);
        set_number(object, "block", item->block.number);
    }
    set_name(object, "component", record.component, 2);
    set_name(object, "transaction", record.transaction, 4);
    set_text(object, "task", cics_task_format(record.task).text);
    if (!fits) {
        set_text(object, "problem", err.cause);
        return;
    }
    if (record.file != NULL && record.kind != CICS_COMMIT && record.kind != CICS_BACKOUT)
        set_name(object, "file", record.file, LOG_NAME_LENGTH);
    if (record.backout)
        json_object_set_new(object, "backout", json_true());
    if (record.key.data != NULL)
        json_object_set_new(object, "key", json_of_hex(record.key));
    if (record.image.data != NULL)
        set_number(object, "image_length", record.image.length);
    if (record.kind == CICS_TIE_UP) {
        set_name(object, "dataset", record.dataset.data, record.dataset.length);
        set_name(object, "dataset_type", &record.dataset_type, 1);
        set_number(object, "key_start", record.key_start);
        set_number(object, "key_length", record.key_length);
    }
}

static void describe_call(json_t *object, struct bytes record, size_t pointer_at)
{
    struct bytes elements = ims_record_elements(record, pointer_at);
    uint8_t flags = elements.data != NULL ? record.data[IMS_FLAGS_AT] : 0;
    bool first = flags & IMS_FIRST_OF_CALL, last = flags & IMS_LAST_OF_CALL;
    g_auto(ims_call) call = {0};
    struct error err;
    if (flags & IMS_CAPTURE_INCOMPLETE) {
        set_text(object, "problem", "flagged ERROR_LOG: IMS could not log all of the change");
    } else if (elements.data != NULL && !(first && last)) {
        set_text(object, "piece", first ? "first" : last ? "last" : "middle");
    } else if (elements.data == NULL || !ims_call_parse(&call, elements, &err)) {
        set_text(object, "problem", "does not fit elements_pointer_at; run ironwake calibrate");
    } else {
        json_t *changes = json_array();
        for (size_t i = 0; i < ims_call_count(&call); i++) {
            const struct ims_change *change = ims_call_change(&call, i);
            json_array_append_new(changes,
                                  json_pack("{ss ss so sI}", "function", name_format(change->function_name, 4).text,
                                            "source", ims_change_source(change).text, "key", json_of_hex(change->key),
                                            "data_length", (json_int_t)change->data.length));
        }
        json_object_set_new(object, "changes", changes);
    }
}

static void describe_ims(json_t *object, const struct describe_settings *settings, const struct log_record *item)
{
    static const char *const names[] = {"other",  "change", "sets",       "rols", "end-of-job",
                                        "commit", "abort",  "checkpoint", "event"};
    struct bytes record = item->data;
    enum ims_kind kind = ims_record_kind(record);
    set_text(object, "type", names[kind]);
    json_object_set_new(object, "code", json_of_hex((struct bytes){record.data + 4, 2}));
    set_number(object, "lsn", item->lsn);
    bool ends_unit = kind == IMS_COMMIT || kind == IMS_ABORT;
    size_t token_at = ends_unit ? settings->token_at : IMS_CAPTURE_TOKEN_AT;
    if ((ends_unit || record.data[4] == 0x99) && ims_record_has(record, token_at, IMS_TOKEN_LENGTH)) {
        set_name(object, "subsystem", record.data + token_at, LOG_NAME_LENGTH);
        json_object_set_new(object, "token", json_of_hex((struct bytes){record.data + token_at + LOG_NAME_LENGTH, 8}));
    }
    if ((kind == IMS_SETS || kind == IMS_ROLS) && ims_record_has(record, IMS_SAVEPOINT_AT, 4))
        json_object_set_new(object, "savepoint", json_of_hex((struct bytes){record.data + IMS_SAVEPOINT_AT, 4}));
    if (kind == IMS_CHANGE)
        describe_call(object, record, settings->elements_pointer_at);
}

json_t *log_record_describe(const struct describe_settings *settings, const struct log_record *record)
{
    json_t *object = json_pack("{sI sI ss}", "byte", (json_int_t)record->offset, "length",
                               (json_int_t)record->data.length, "time", time_format(time_from_stck(record->stck)).text);
    if (settings->type == LOG_CICS)
        describe_cics(object, record);
    else
        describe_ims(object, settings, record);
    return object;
}
