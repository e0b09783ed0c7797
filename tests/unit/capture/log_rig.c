#include "capture/log_rig.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/framing.h"
#include "schema/codepage.h"

#define FIRST_TIME (1772409600 * SECOND) /* 2026-03-02T00:00:00Z */
#define BLOCK_BYTES 700

struct rig rig;
static GPtrArray *texts, *logs;

const char *rig_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(texts, g_strdup_vprintf(format, arguments));
    va_end(arguments);
    return texts->pdata[texts->len - 1];
}

static void test_log_free(gpointer data)
{
    g_ptr_array_unref(((struct test_log *)data)->frames);
    g_free(data);
}

static void start(enum source_type type, const char *pipeline_text)
{
    static char *nobody[] = {NULL};
    texts = g_ptr_array_new_with_free_func(g_free);
    logs = g_ptr_array_new_with_free_func(test_log_free);
    rig = (struct rig){.clock = time_to_stck(FIRST_TIME), .brief = g_string_new(NULL), .exact = g_string_new(NULL)};
    file_append("r.cpy", "       01 R.\n         05 K PIC XX.\n         05 V PIC XX.\n         05 S PIC XX.\n");
    file_append("l.cpy", "       01 L.\n         05 LK PIC XX.\n         05 LV PIC XX.\n         05 LS PIC XX.\n");
    file_append("db.dbd", "         DBD   NAME=DB,ACCESS=HDAM,EXIT=(*,LOG,KEY,DATA)\n"
                          "         SEGM  NAME=ROOT,PARENT=0,BYTES=6\n"
                          "         FIELD NAME=(K,SEQ,U),START=1,BYTES=2\n"
                          "         SEGM  NAME=MID,PARENT=ROOT,BYTES=6\n"
                          "         FIELD NAME=(MK,SEQ,U),START=1,BYTES=2\n"
                          "         SEGM  NAME=LEAF,PARENT=MID,BYTES=6\n"
                          "         FIELD NAME=(LK,SEQ,U),START=1,BYTES=2\n"
                          "         DBDGEN\n         END\n");
    rig.pipeline = pipeline_parse(scratch_path("p.yaml"), bytes_of_text(pipeline_text), NULL, &rig.err);
    assert_ok(rig.pipeline != NULL, rig.err);
    rig.mapping_count = rig.pipeline->mapping_count;
    rig.settings = (struct source_settings){.type = type,
                                            .folder = g_path_get_dirname(scratch_path("p.yaml")),
                                            .retired = nobody,
                                            .elements_pointer_at = 34,
                                            .token_at = 16};
    rig_patterns("*.log");
}

void rig_start_cics(void)
{
    start(SOURCE_CICS, "name: t\nsource: {type: cics, logs: [x]}\ntarget: sqlite:t.db\ncodepage: ASCII\nmappings:\n"
                       "  accts: {dataset: ACCTS, copybook: r.cpy, key: [K]}\n"
                       "  secrets: {dataset: SECRETS, copybook: r.cpy, key: [K], fields: {S: {redact: true}}}\n"
                       "  journal: {dataset: JOURNAL, copybook: r.cpy}\n"
                       "  slots: {dataset: SLOTS, copybook: r.cpy}\n"
                       "  temp: {dataset: TEMP, copybook: r.cpy, key: [K], recoverable: false}\n");
}

void rig_start_ims(void)
{
    start(SOURCE_IMS, "name: t\nsource: {type: ims, logs: [x]}\ntarget: sqlite:t.db\ncodepage: ASCII\nmappings:\n"
                      "  roots: {dbd: db.dbd, segment: ROOT, copybook: r.cpy}\n"
                      "  leaves: {dbd: db.dbd, segment: LEAF, copybook: l.cpy, fields: {LS: {redact: true}}}\n");
}

void rig_rewind(void)
{
    json_decref(g_steal_pointer(&rig.saved));
    g_string_truncate(rig.exact, 0);
}

void rig_stop(void)
{
    rig_rewind();
    pipeline_free(rig.pipeline);
    g_string_free(rig.brief, TRUE);
    g_string_free(rig.exact, TRUE);
    g_free(rig.waiting);
    g_free(rig.settings.folder);
    g_strfreev(rig.settings.logs);
    g_ptr_array_unref(texts);
    g_ptr_array_unref(logs);
    scratch_remove();
}

void rig_patterns(const char *separated_by_spaces)
{
    g_strfreev(rig.settings.logs);
    rig.settings.logs = g_strsplit(separated_by_spaces, " ", -1);
}

static void show(GString *line, struct bytes part)
{
    for (size_t i = 0; i < part.length; i++)
        g_string_append_printf(line, g_ascii_isprint(part.data[i]) ? "%c" : "\\%d", part.data[i]);
}

/* As "update K1 K1aa>K1bb". Only a marker shows its unit; `exact` shows everything. */
static void transcribe(const struct message *message, GString *brief, GString *exact)
{
    size_t start = brief->len;
    if (message->kind == MESSAGE_CHANGE) {
        g_string_append_printf(brief, "%s ", operation_name(message->change.operation));
        show(brief, message->change.key);
        g_string_append_c(brief, ' ');
        show(brief, message->change.before);
        g_string_append_c(brief, '>');
        show(brief, message->change.after);
    } else if (message->kind == MESSAGE_MARKER) {
        static const char *const outcomes[] = {"commit", "rollback", "undo", "doubt"};
        g_string_append_printf(brief, "%s %.*s", outcomes[message->marker.outcome], BYTES_FORMAT(message->unit));
        if (message->marker.outcome == OUTCOME_SAVEPOINT)
            g_string_append_printf(brief, " to %" PRId64, message->marker.savepoint);
    } else {
        g_string_append(brief, "gap");
    }
    const struct position *at = &message->position;
    g_string_append_printf(exact, "%d.%" PRId64 ".%d %" PRId64 " %.*s root %d %s\n", at->log, at->record, at->part,
                           message->kind == MESSAGE_MARKER ? message->marker.order_time : at->time,
                           BYTES_FORMAT(message->unit),
                           message->kind == MESSAGE_CHANGE ? message->change.root_length : 0, brief->str + start);
    g_string_append_c(brief, '\n');
}

/* Through text, as it goes through the queue. */
static bool save(const source *reader, json_t **saved)
{
    g_autoptr(json_t) state = source_save(reader);
    if (state == NULL)
        return false;
    g_autofree char *text = json_to_text(state);
    json_decref(*saved);
    *saved = json_from_bytes(bytes_of_text(text));
    return true;
}

static source *reopen(const json_t *saved)
{
    source *reader = source_open(&rig.settings, rig.pipeline->mappings, rig.mapping_count, saved, &rig.err);
    assert_ok(reader != NULL, rig.err);
    g_autoptr(json_t) at_once = source_save(reader);
    cr_assert_not_null(at_once);
    return reader;
}

static bool drain(json_t **saved, bool reopening, GString *exact)
{
    g_autoptr(source) reader = reopen(*saved);
    g_string_truncate(rig.brief, 0);
    enum source_step step;
    for (struct message message; (step = source_next(reader, &message, &rig.err)) <= SOURCE_BUSY;) {
        if (step == SOURCE_BUSY)
            continue;
        transcribe(&message, rig.brief, exact);
        if (save(reader, saved) && reopening) {
            source_free(reader);
            reader = reopen(*saved);
        }
    }
    if (step == SOURCE_IDLE)
        save(reader, saved);
    g_autoptr(json_t) waiting = source_waiting(reader);
    g_free(rig.waiting);
    rig.waiting = json_to_text(waiting);
    return step == SOURCE_IDLE;
}

bool rig_run(void)
{
    g_autoptr(json_t) copy = json_deep_copy(rig.saved);
    g_autoptr(GString) interrupted = g_string_new(rig.exact->str);
    bool idle = drain(&copy, true, interrupted);
    cr_assert_eq(drain(&rig.saved, false, rig.exact), idle, "%s", rig.err.cause);
    cr_assert_str_eq(interrupted->str, rig.exact->str);
    return idle;
}

bool rig_error_has(const char *text)
{
    return strstr(rig_text("%s\n%s\n%s", rig.err.cause, rig.err.context, rig.err.hint), text) != NULL;
}

static void write_at(const char *name, const char *mode, size_t offset, const void *data, size_t length)
{
    FILE *file = fopen(rig_text("%s", scratch_path(name)), mode);
    cr_assert_not_null(file);
    fseek(file, (long)offset, SEEK_SET);
    cr_assert(length == 0 || fwrite(data, length, 1, file) == 1);
    fclose(file);
}

void file_put(const char *name, const void *data, size_t length)
{
    write_at(name, "w", 0, data, length);
}

void file_append(const char *name, const char *text)
{
    write_at(name, "a", 0, text, strlen(text));
}

void file_patch(const char *name, size_t offset, const char *bytes)
{
    write_at(name, "r+", offset, bytes, strlen(bytes));
}

void file_remove(const char *name)
{
    cr_assert_eq(unlink(scratch_path(name)), 0);
}

void file_rename(const char *from, const char *to)
{
    cr_assert_eq(rename(scratch_path(from), scratch_path(to)), 0);
}

void file_shorten(const char *name, size_t by)
{
    struct stat file;
    cr_assert_eq(stat(scratch_path(name), &file), 0);
    cr_assert_eq(truncate(scratch_path(name), file.st_size - (off_t)by), 0);
}

struct test_log *test_log_new(const char *name)
{
    struct test_log *log = g_new(struct test_log, 1);
    *log = (struct test_log){.frames = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref),
                             .framing = FRAMING_RDW,
                             .lsn = 100,
                             .pointer_at = 34,
                             .token_at = 16};
    g_strlcpy(log->name, name, sizeof log->name);
    g_ptr_array_add(logs, log);
    return log;
}

GByteArray *test_log_bytes(const struct test_log *log, size_t from, size_t to)
{
    GByteArray *out = g_byte_array_new();
    uint8_t word[DESCRIPTOR_LENGTH] = {0};
    for (size_t i = from, block = 0; i < MIN(to, log->frames->len); i++) {
        const GByteArray *frame = log->frames->pdata[i];
        if (log->framing == FRAMING_BDW && (i == from || out->len - block > BLOCK_BYTES)) {
            block = out->len;
            g_byte_array_append(out, word, sizeof word);
        }
        descriptor_write(word, frame->len + DESCRIPTOR_LENGTH);
        g_byte_array_append(out, word, log->framing == FRAMING_BARE ? 0 : sizeof word);
        g_byte_array_append(out, frame->data, frame->len);
        if (log->framing == FRAMING_BDW)
            descriptor_write(out->data + block, out->len - block);
    }
    return out;
}

void test_log_put(const struct test_log *log, const char *file, size_t from, size_t to)
{
    g_autoptr(GByteArray) bytes = test_log_bytes(log, from, to);
    file_put(file, bytes->data, bytes->len);
}

void test_log_write(struct test_log *log, const char *file)
{
    test_log_put(log, file, log->written, SIZE_MAX);
    log->written = log->frames->len;
}

/* Records are put together as hex. */
static void add_frame(struct test_log *log, const char *hex)
{
    GByteArray *frame = g_byte_array_new();
    for (; *hex != '\0'; hex += 2) {
        uint8_t byte = (uint8_t)(g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]));
        g_byte_array_append(frame, &byte, 1);
    }
    g_ptr_array_add(log->frames, frame);
}

static const char *hex_of(struct bytes bytes)
{
    g_ptr_array_add(texts, bytes_to_hex(bytes, SIZE_MAX));
    return texts->pdata[texts->len - 1];
}

static const char *name_hex(const char *name, int width)
{
    g_auto(buffer) encoded = {0};
    cr_assert(codepage_encode(codepage_find(CODEPAGE_DEFAULT, &rig.err), rig_text("%-*s", width, name), &encoded));
    return hex_of(buffer_bytes(&encoded));
}

static const char *zeros(size_t count)
{
    g_ptr_array_add(texts, g_strnfill(2 * count, '0'));
    return texts->pdata[texts->len - 1];
}

static uint64_t tick(void)
{
    return rig.clock += (uint64_t)MILLISECOND << 12;
}

static void cics_record(struct region *region, int task, int type, const char *component, const char *data)
{
    size_t length = strlen(data) / 2;
    add_frame(region->log, rig_text("6EC4C6C800400001%s%016" PRIX64 "%s%016" PRIX64, name_hex(region->applid, 8),
                                    region->start, zeros(8), ++region->block));
    add_frame(region->log,
              rig_text("%08zX00000038%08zX%016" PRIX64 "%s%s%07dC%s%04X%s%s%s", 56 + length, length, tick(), zeros(8),
                       name_hex("TRAN", 4), task, zeros(4), type, name_hex(component, 2), zeros(12), data));
}

void cics_raw(struct region *region, int task, const char *component, const void *data, size_t length)
{
    cics_record(region, task, 2, component, hex_of((struct bytes){data, length}));
}

static void file_control(struct region *region, int task, enum cics_kind kind, const char *file, const char *body)
{
    cics_record(region, task, 2, "FC",
                rig_text("%02X%02X%s0000%s", kind, region->backout ? 0x4A : 0x42, name_hex(file, 8), body));
}

void cics_tie_up(struct region *region, const char *file, const char *dataset, enum cics_dataset_type type)
{
    file_control(region, 1, CICS_TIE_UP, file,
                 rig_text("%s%04X%02XC6%04zX%s%s", zeros(12), type == CICS_KSDS || type == CICS_PATH ? 2 : 0, type,
                          strlen(dataset), name_hex(dataset, 44), zeros(74)));
}

struct region region_start(struct test_log *log, const char *applid)
{
    struct region region = {.log = log, .applid = applid, .start = tick()};
    cics_record(&region, 1, 1, "LG", zeros(20));
    static const char *const keyed[] = {"ACCTS", "SECRETS", "TEMP", "OTHER"};
    for (size_t i = 0; i < G_N_ELEMENTS(keyed); i++)
        cics_tie_up(&region, keyed[i], keyed[i], CICS_KSDS);
    cics_tie_up(&region, "JOURNAL", "JOURNAL", CICS_ESDS);
    cics_tie_up(&region, "SLOTS", "SLOTS", CICS_RRDS);
    return region;
}

void cics(struct region *region, int task, enum cics_kind kind, const char *file, const char *image)
{
    const char *body = "";
    if (image != NULL) {
        const char *key = region->address != 0 ? rig_text("%08X", region->address)
                                               : hex_of((struct bytes){(const uint8_t *)image, 2});
        int rba = strcmp(file, "JOURNAL") == 0 ? region->address : 0;
        body = kind == CICS_WRITE_DELETE || kind == CICS_UNLOCK
                   ? rig_text("%08X%04zX%s%s", rba, strlen(key) / 2, zeros(6), key)
                   : rig_text("%08X%04zX0000%08zX%s%s%s", rba, strlen(key) / 2, strlen(image), zeros(4), key,
                              hex_of(bytes_of_text(image)));
    }
    file_control(region, task, kind, file, body);
}

void cics_unit(struct region *region, int task, const char *image)
{
    cics(region, task, CICS_WRITE_ADD_COMPLETE, "ACCTS", image);
    cics(region, task, CICS_COMMIT, "", NULL);
}

void ims_raw(struct test_log *log, const char *body)
{
    add_frame(log, rig_text("%s%016" PRIX64 "%016" PRIX64, body, tick(), ++log->lsn));
}

void ims_noise(struct test_log *log)
{
    ims_raw(log, "45FF0102030405060708");
}

static const char *element(int id, const char *data)
{
    return rig_text("%02X00%04zX%s", id, strlen(data) / 2, data);
}

const char *ims_elements(const char *exit, const char *function, const char *segment_type, const char *key,
                         const char *data)
{
    g_auto(GStrv) names = g_strsplit(segment_type, "/", 2);
    const char *segment = name_hex(names[1], 8);
    const char *capd = rig_text("%s%s%s%s%s01600000%s", zeros(8), name_hex(exit, 8), name_hex(names[0], 8), zeros(4),
                                segment, name_hex(function, 4));
    const char *described = element(0x0C, rig_text("%s%s01000000000000020000", zeros(16), segment));
    return rig_text("%s%s%s%s", element(0x00, capd), key != NULL ? element(0x08, hex_of(bytes_of_text(key))) : "",
                    data != NULL ? described : "", data != NULL ? element(0x10, hex_of(bytes_of_text(data))) : "");
}

static const char *token(const struct test_log *log, int unit)
{
    return rig_text("%s%016X", name_hex(log->name, 8), unit);
}

void ims_change_record(struct test_log *log, int unit, int flags, const char *elements)
{
    ims_raw(log, rig_text("99040001%s%s%02X80%s%04zX%s%s", token(log, unit), zeros(8), flags,
                          zeros(log->pointer_at - 34), log->pointer_at + 6, name_hex("", 4), elements));
}

void ims_change(struct test_log *log, int unit, const char *function, const char *segment_type, const char *key,
                const char *data)
{
    ims_change_record(log, unit, 0xC3, ims_elements("", function, segment_type, key, data));
}

void ims(struct test_log *log, int unit, int code, int savepoint)
{
    if (code >> 8 == 0x99)
        ims_raw(log, rig_text("%04X0001%s%s%08X", code, token(log, unit), zeros(8), savepoint));
    else
        ims_raw(log, rig_text("%04X%s%s%s", code, zeros(log->token_at - 6), token(log, unit), zeros(12)));
}

void ims_unit(struct test_log *log, int unit, const char *data)
{
    ims_change(log, unit, "ISRT", "DB/ROOT", rig_text("%.2s", data), data);
    ims(log, unit, COMMIT, 0);
}

const char *feed_start_line(const char *id)
{
    return rig_text("{\"event\":\"start\",\"id\":\"%s\",\"job\":\"NIGHTLY\",\"time\":\"%s\",\"log\":\"%s.job\"}\n", id,
                    time_format(time_from_stck(tick())).text, id);
}

const char *feed_end_line(const char *id)
{
    return rig_text("{\"event\":\"end\",\"id\":\"%s\",\"time\":\"%s\"}\n", id,
                    time_format(time_from_stck(tick())).text);
}
