#include "cli/pipeline/settings.h"
#include "support/mapped.h"

TestSuite(pipeline, .fini = scratch_remove);

#define PLAIN                                                                                                          \
    "name: bank\n"                                                                                                     \
    "source: {type: cics, logs: logs/*.log}\n"                                                                         \
    "target: sqlite:out/t.db\n"                                                                                        \
    "mappings:\n"                                                                                                      \
    "  a: &first\n"                                                                                                    \
    "    dataset: prod.a\n"                                                                                            \
    "    copybook: c.cpy\n"

static struct pipeline *parse(const char *text, const char *override, struct error *err)
{
    mapped_write_copybook("c.cpy", "01 R. 05 K PIC X.");
    char *overrides[] = {(char *) override, NULL};
    return pipeline_parse(scratch_path("p.yaml"), bytes_of_text(text), overrides, err);
}

Test(pipeline, fills_in_defaults_and_resolves_paths)
{
    struct error err = {0};
    g_autoptr(pipeline) loaded =
        parse(PLAIN "    on_conflict: Upsert\n  b: {<<: *first, on_conflict: stop}\nkafka:\n", NULL, &err);
    assert_ok(loaded != NULL, err);
    cr_assert_str_eq(loaded->cdc_topic, "bank.cdc");
    cr_assert(loaded->queue.kind == QUEUE_LOCAL && loaded->target.kind == TARGET_SQLITE && loaded->partitions == 1);
    cr_assert_str_eq(loaded->queue.address, scratch_path("bank.queue.db"));
    cr_assert_str_eq(loaded->target.address, scratch_path("out/t.db"));
    cr_assert_str_eq(loaded->source.logs[0], "logs/*.log");
    cr_assert(loaded->source.elements_pointer_at == 34 && loaded->source.token_at == 16 &&
              loaded->source.retired[0] == NULL);
    cr_assert_str_eq(loaded->mappings[1]->source, "PROD.A");
    cr_assert(loaded->mappings[0]->on_conflict == ON_CONFLICT_UPSERT &&
              loaded->mappings[1]->on_conflict == ON_CONFLICT_STOP);
}

Test(pipeline, variables_and_overrides_stay_values)
{
    g_setenv("SECRET", "a: b\n#${OTHER} [", TRUE);
    g_setenv("EMPTY", "", TRUE);
    struct error err = {0};
    g_autoptr(pipeline) loaded = parse(PLAIN "queue: kafka://${ABSENT:-h:1},${EMPTY:-i:2}\n"
                                             "kafka:\n  sasl.password: <${SECRET}>$${X}$\n  client.id: ${ABSENT}\n",
                                       "kafka.client.id=${a}: b=c", &err);
    assert_ok(loaded != NULL, err);
    cr_assert_str_eq(loaded->queue.address, "h:1,i:2");
    g_autofree char *properties = g_strjoinv("|", loaded->queue.kafka);
    cr_assert_str_eq(properties, "sasl.password|<a: b\n#${OTHER} [>${X}$|client.id|${a}: b=c");

    g_autoptr(pipeline) listed = parse(PLAIN, "Source.logs=[a, b]", &err);
    cr_assert_str_eq(listed->source.logs[1], "b");
    g_autoptr(pipeline) unset = parse(PLAIN "partitions: 4\n", "partitions=", &err);
    cr_assert_eq(unset->partitions, 1);
}

Test(pipeline, names_the_line_and_cause_of_a_mistake_but_no_password)
{
    static const struct {
        const char *more, *override, *message;
    } cases[] = {
        {"    colums: [K]\n", NULL, "p.yaml:8: unknown setting \"colums\"; the nearest known one is \"columns\""},
        {"key: K\n", NULL, "\"key\" belongs under mappings"},
        {"Name: other\n", NULL, "p.yaml:8: \"Name\" is given twice; the first is at"},
        {"  A: {}\n", NULL, "\"A\" is given twice"},
        {"\tkey: K\n", NULL, "indented with a tab"},
        {"\u00A0\u00A0key: K\n", NULL, "no-break spaces"},
        {"queue:\u00A0x\npartitions: 1\n", NULL, "no-break spaces"},
        {"kafka: {a: ${B}}\n", NULL, "put quotes around a value that has ${NAME}"},
        {"# caf\xE9\n", NULL, "p.yaml:8: this is not UTF-8"},
        {"---\nname: x\n", NULL, "a second YAML document"},
        {"queue: ${ABSENT}\n", NULL, "p.yaml:8: the environment variable ABSENT is not set"},
        {"queue: hunter2${A\n", NULL, "starts neither"},
        {"queue: ''\n", NULL, "\"queue\" is empty"},
        {"queue: kafka://me:hunter2@h:1\n", NULL, "\"queue\" must be"},
        {"queue: local:out/t.db\n", NULL, "different files"},
        {"kafka: {sasl.password:hunter2}\n", NULL, "\"sasl.password\" has no value"},
        {"kafka: hunter2\n", NULL, "\"kafka\" takes names with values"},
        {"kafka:\n  sasl.password: *hunter2\n", NULL, "needs quotes"},
        {"kafka:\n  sasl.password: !hunter2\n", NULL, "needs quotes"},
        {"partitions: many\n", NULL, "takes a whole number from 1 to 1024"},
        {"codepage: [a]\n", NULL, "takes one value, not a list"},
        {"codepage: IBM-9\n", NULL, "IBM-9"},
        {"    recoverable: maybe\n", NULL, "takes true or false"},
        {"    fields: {K: {redact: }}\n", NULL, "\"redact\" has no value"},
        {"    where: {K: }\n", NULL, "Write a blank value as"},
        {"    where: {K: {above: 1}}\n", NULL, "a test of K is"},
        {"    columns: []\n", NULL, "\"columns\" is empty"},
        {"    segment: S\n", NULL, "\"segment\" is for a source of type ims"},
        {"    organization: ksds\n", NULL, "needs the setting \"key\""},
        {"  b: {<<: *first, recoverable: no}\n", NULL, "differs on \"recoverable\""},
        {"  b: {copybook: c.cpy}\n", NULL, "p.yaml:8: \"b\" lacks the setting \"dataset\""},
        {"  Ironwake_state: *first\n", NULL, "are reserved"},
        {"  a b: *first\n", NULL, "cannot name a mapping"},
        {"    layouts: [{}]\n", NULL, "\"layouts\" lacks the setting \"from\""},
        {"", "target=kafka://h:1/topic", "--set target: a Kafka \"target\" must be kafka://HOST:PORT"},
        {"", "target=mysql://me:hunter2@h/d", "\"target\" must be"},
        {"", "target:postgresql://me:hunter2@h/d?a=b", "--set takes SETTING=VALUE"},
        {"", "source.typo=hunter2", "--set source.typo: unknown setting \"typo\"; the nearest known one is \"type\""},
        {"", "name.x=1", "has no settings under it"},
        {"", "name=a/b", "cannot name a pipeline"},
        {"", "source.logs=[a, a]", "twice"},
        {"", "source.logs=", "lacks the setting \"logs\""},
        {"x: [[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]", NULL, "nested more than 16 deep"},
        {"x: [&a [1,1,1,1,1,1,1,1], &b [*a,*a,*a,*a,*a,*a,*a,*a], &c [*b,*b,*b,*b,*b,*b,*b,*b], &d "
         "[*c,*c,*c,*c,*c,*c,*c,*c],"
         "&e [*d,*d,*d,*d,*d,*d,*d,*d], &f [*e,*e,*e,*e,*e,*e,*e,*e], &g [*f,*f,*f,*f,*f,*f,*f,*f]]",
         NULL, "with its aliases written out"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        g_autofree char *text = g_strconcat(PLAIN, cases[i].more, NULL);
        g_autoptr(pipeline) loaded = parse(text, cases[i].override, &err);
        g_autofree char *message = g_strjoin("\n", err.cause, err.context, err.hint, NULL);
        cr_expect(loaded == NULL && err.kind == ERROR_CONFIG && strstr(message, cases[i].message) != NULL &&
                      strstr(message, "hunter2") == NULL,
                  "%s: %s", cases[i].message, message);
    }
}

/* Returns how many settings the table and those under it have. */
static size_t assert_documented(const char *page, const char *prefix, const struct setting *table)
{
    size_t count = 0;
    for (; table->name != NULL; table++, count++) {
        g_autofree char *start = g_strdup_printf("\n| `%s%s` |", prefix, table->name);
        const char *found = strstr(page, start);
        cr_assert_not_null(found, "docs/pipeline.md lacks%s", start);
        g_autofree char *row = g_strndup(found, strcspn(found + 1, "\n") + 1);
        g_autofree char *fallback = g_strdup_printf("| `%s` |", table->fallback != NULL ? table->fallback : "");
        if (table->fallback != NULL || table->is_required)
            assert_mentions(row, table->is_required ? "| required" : fallback);
        g_auto(GStrv) choices = g_strsplit(table->choices != NULL ? table->choices : "", "|", -1);
        for (char **choice = choices; *choice != NULL; choice++)
            assert_mentions(row, *choice);
        g_autofree char *inner = g_strconcat(prefix, table->name, table->type == SETTING_NAMED ? ".*." : ".", NULL);
        if (table->members != NULL)
            count += assert_documented(page, inner, table->members);
    }
    return count;
}

Test(pipeline, the_reference_page_lists_the_settings_and_no_others)
{
    g_autofree char *page = NULL;
    cr_assert(g_file_get_contents(SOURCE_DIR "/docs/pipeline.md", &page, NULL, NULL));
    g_auto(GStrv) rows = g_strsplit(page, "\n| `", -1);
    cr_assert_eq(assert_documented(page, "", pipeline_settings), g_strv_length(rows) - 1);
}
