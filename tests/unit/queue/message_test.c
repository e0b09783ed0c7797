#include <avro.h>

#include "support/messages.h"
#include "support/scratch.h"

static struct error err;

/* The message as avro-c reads it under the published schema. */
static json_t *read_with_avro(const struct message *message)
{
    g_autofree char *text = NULL;
    gsize size = 0;
    avro_schema_t schema;
    cr_assert(g_file_get_contents(SOURCE_DIR "/docs/envelope.avsc", &text, &size, NULL));
    cr_assert_eq(avro_schema_from_json_length(text, size, &schema), 0, "%s", avro_strerror());
    g_auto(buffer) encoded = {0};
    message_encode(message, &encoded);
    avro_value_iface_t *class = avro_generic_class_from_schema(schema);
    avro_value_t value;
    avro_generic_value_new(class, &value);
    avro_reader_t reader = avro_reader_memory((const char *)encoded.data, (int64_t)encoded.length);
    cr_assert_eq(avro_value_read(reader, &value), 0, "%s", avro_strerror());
    size_t read = 0;
    avro_value_sizeof(&value, &read);
    cr_assert_eq(read, encoded.length);
    g_autofree char *json = NULL;
    cr_assert_eq(avro_value_to_json(&value, 1, &json), 0);
    avro_reader_free(reader);
    avro_value_decref(&value);
    avro_value_iface_decref(class);
    avro_schema_decref(schema);
    return json_loads(json, JSON_ALLOW_NUL, NULL);
}

static void assert_body(const struct message *message, const char *expected)
{
    g_autoptr(json_t) envelope = read_with_avro(message);
    g_autofree char *body = json_to_text(json_object_iter_value(json_object_iter(json_object_get(envelope, "body"))));
    g_strdelimit(body, "\"", '\'');
    cr_assert_str_eq(body, expected);
    cr_assert_eq(json_member_integer(envelope, "sequence"), message->sequence);
}

Test(message, is_what_the_published_schema_says)
{
    struct message change = test_change("U1", 7, "K1", OPERATION_UPDATE);
    change.sequence = INT64_C(1) << 40;
    change.change.ordinal = 3;
    change.change.key_start = -1;
    change.change.organization = ORGANIZATION_IMS;
    assert_body(&change, "{'unit':'U1','position':{'log':0,'record':7,'part':0,'time':1007,'file':'a.log','offset':0},"
                         "'ordinal':3,'source':'BANK.ACCOUNTS','organization':'IMS','operation':'UPDATE','key':'K1',"
                         "'key_start':-1,'root_length':2,'variable':false,'before':null,'after':{'bytes':'K1'}}");
    struct message marker = test_marker("U1", 9, OUTCOME_SAVEPOINT);
    marker.marker.savepoint = 5;
    assert_body(&marker, "{'unit':'U1','position':{'log':0,'record':9,'part':0,'time':1009,'file':'a.log','offset':0},"
                         "'outcome':'SAVEPOINT','changes':0,'order_time':1009,'savepoint':5}");
    assert_body(&(struct message){.kind = MESSAGE_RESTART, .note = {4, 1, 2, bytes_of_text("{}")}},
                "{'kind':'RESTART','order_time':4,'piece':1,'pieces':2,'text':'{}'}");
}

Test(message, decodes_to_what_was_encoded_and_refuses_any_other_length)
{
    struct message sent = test_change("U1", 300, "K1", OPERATION_UPDATE), read;
    sent.change.before = bytes_of_text("");
    g_auto(buffer) encoded = {0};
    g_auto(buffer) again = {0};
    message_encode(&sent, &encoded);
    assert_ok(message_decode(buffer_bytes(&encoded), &read, &err), err);
    cr_assert_not_null(read.change.before.data, "an empty image is not an absent one");
    message_encode(&read, &again);
    cr_assert(bytes_equal(buffer_bytes(&encoded), buffer_bytes(&again)));

    buffer_append(&again, "", 1);
    for (size_t length = 0; length <= again.length; length++) {
        g_autofree uint8_t *exact = g_memdup2(again.data, length);
        cr_assert_eq(message_decode((struct bytes){exact, length}, &read, &err), length == encoded.length);
    }
    cr_assert_eq(err.kind, ERROR_DAMAGED);
}

Test(message, a_newer_version_is_refused_by_name)
{
    g_auto(buffer) encoded = {0};
    struct message message = test_marker("U1", 1, OUTCOME_COMMIT);
    message_encode(&message, &encoded);
    encoded.data[2] = 4;
    cr_assert_not(message_decode(buffer_bytes(&encoded), &message, &err));
    cr_assert_not_null(strstr(err.cause, "version 2"));
}
