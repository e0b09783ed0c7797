/* The schemas that Kafka Connect's JsonConverter reads. */
#include "schema/avro_value.h"
#include "schema/events/records.h"

static json_t *field_schema(const struct event_field *field)
{
    static const char *const types[] = {
        [COLUMN_TEXT] = "string",     [COLUMN_NUMBER] = "int64", [COLUMN_FLOAT] = "double", [COLUMN_DATE] = "int32",
        [COLUMN_TIMESTAMP] = "int64", [COLUMN_BYTES] = "bytes",  [COLUMN_JSON] = "string"};
    const struct column *column = &field->column;
    const char *name = event_logical_name(column);
    json_t *parameters = NULL;
    if (avro_is_decimal(column))
        parameters = json_pack("{so so}", "scale", json_sprintf("%d", column->scale), "connect.decimal.precision",
                               json_sprintf("%d", column->precision));
    return json_pack("{ss sb ss* so* so* ss}", "type", parameters != NULL ? "bytes" : types[column->type], "optional",
                     !field->is_required, "name", name, "version", name != NULL ? json_integer(1) : NULL, "parameters",
                     parameters, "field", column->name);
}

static json_t *add_fields(json_t *fields, const struct event_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        json_array_append_new(fields, field_schema(&record->fields[i]));
    return fields;
}

/* `field` is NULL at the top. */
static json_t *struct_schema(json_t *fields, bool is_optional, const char *name, const char *suffix, const char *field)
{
    return json_pack("{ss so sb ss+ ss*}", "type", "struct", "fields", fields, "optional", is_optional, "name", name,
                     suffix, "field", field);
}

struct event_schemas event_connect_schemas(const struct event_records *records)
{
    const char *space = records->namespace;
    json_t *fields =
        json_pack("[oooo]", struct_schema(add_fields(json_array(), &records->row), true, space, ".Value", "before"),
                  struct_schema(add_fields(json_array(), &records->row), true, space, ".Value", "after"),
                  struct_schema(add_fields(json_array(), &records->source), false, SOURCE_SCHEMA_NAME, "", "source"),
                  struct_schema(add_fields(json_array(), &records->transaction), true, TRANSACTION_SCHEMA_NAME, "",
                                "transaction"));
    g_autoptr(json_t) value = struct_schema(add_fields(fields, &records->tail), false, space, ".Envelope", NULL);
    g_autoptr(json_t) key = struct_schema(add_fields(json_array(), &records->key), false, space, ".Key", NULL);
    return (struct event_schemas){records->key.count > 0 ? json_to_text(key) : NULL, json_to_text(value)};
}
