/* Reads the input as the files of a CICS log, of an IMS log, and of a batch job, accepting every loss on the way. */
#include <stdio.h>
#include <unistd.h>

#include "capture/ims/calibrate.h"
#include "capture/log/describe.h"
#include "capture/log/file.h"
#include "cli/pipeline.h"

/* Each accepted loss passes at least a byte or a file, so a reading that goes on for longer is stuck. */
#define MESSAGES_PER_BYTE 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *folder;
static struct pipeline *pipelines[2];
static const char *const files[] = {"r.cpy", "db.dbd", "feed", "a.log", "b.log"};

static void put(const char *name, const void *data, size_t size)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    FILE *file = fopen(path, "w");
    if (file == NULL || (size > 0 && fwrite(data, size, 1, file) != 1) || fclose(file) != 0)
        abort();
}

static void put_text(const char *name, const char *text)
{
    put(name, text, strlen(text));
}

static void clean_up(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(folder, files[i], NULL);
        unlink(path);
    }
    rmdir(folder);
}

static struct pipeline *load(const char *rest)
{
    struct error err;
    g_autofree char *path = g_build_filename(folder, "p.yaml", NULL);
    g_autofree char *text = g_strconcat("name: t\ntarget: sqlite:t.db\n", rest, NULL);
    struct pipeline *loaded = pipeline_parse(path, bytes_of_text(text), NULL, &err);
    if (loaded == NULL)
        g_error("%s", err.cause);
    loaded->source.accept_gap = true;
    return loaded;
}

static void set_up(void)
{
    folder = g_dir_make_tmp("ironwake-fuzz-XXXXXX", NULL);
    atexit(clean_up);
    put_text("r.cpy", "       01 R.\n         05 K PIC XX.\n         05 S PIC XX.\n");
    put_text("db.dbd", "         DBD   NAME=DB,ACCESS=HDAM,EXIT=(*,LOG,KEY,DATA)\n         SEGM  NAME=ROOT,BYTES=4\n"
                       "         FIELD NAME=(K,SEQ,U),START=1,BYTES=2\n         DBDGEN\n         END\n");
    put_text("feed", "{\"event\":\"start\",\"id\":\"J\",\"time\":\"1970-01-01T00:00:01Z\",\"log\":\"b.log\"}\n"
                     "{\"event\":\"end\",\"id\":\"J\",\"time\":\"1970-01-01T00:00:01Z\"}\n");
    pipelines[0] = load("source: {type: cics, logs: ['*.log']}\nmappings:\n"
                        "  a: {dataset: A, copybook: r.cpy, key: [K], fields: {S: {redact: true}}}\n"
                        "  e: {dataset: E, copybook: r.cpy}\n"
                        "  t: {dataset: T, copybook: r.cpy, key: [K], recoverable: false}\n");
    pipelines[1] = load("source: {type: ims, logs: ['*.log'], feed: feed}\nmappings:\n"
                        "  r: {dbd: db.dbd, segment: ROOT, copybook: r.cpy, fields: {S: {redact: true}}}\n");
}

/* Starts again from the saved state now and then. */
static void capture(const struct pipeline *loaded, size_t size)
{
    struct error err;
    g_auto(buffer) encoded = {0};
    g_autoptr(source) reader = source_open(&loaded->source, loaded->mappings, loaded->mapping_count, NULL, &err);
    struct message message = {0};
    for (size_t count = 1; source_next(reader, &message, &err) == SOURCE_MESSAGE; count++) {
        if (count > MESSAGES_PER_BYTE * (size + 4)) {
            fprintf(stderr, "stuck at %s\n", json_to_text(message_to_json(&message, false)));
            abort();
        }
        message_encode(&message, &encoded);
        g_autoptr(json_t) saved = count % 5 == 0 ? source_save(reader) : NULL;
        if (saved != NULL) {
            source_free(reader);
            reader = source_open(&loaded->source, loaded->mappings, loaded->mapping_count, saved, &err);
        }
    }
    json_decref(source_waiting(reader));
}

static void inspect(void)
{
    struct error err;
    g_autofree char *path = g_build_filename(folder, "a.log", NULL);
    g_auto(log_file) file = {0};
    g_autoptr(calibration) trial = calibration_new();
    struct log_place place;
    struct log_record record;
    bool opened = log_file_open_any(&file, path, &place, &err);
    while (opened && log_file_next(&file, &place, &record, &err) == FILE_RECORD) {
        if (record.data.length > 0)
            json_decref(log_record_describe(&(struct describe_settings){file.type, 34, 16}, &record));
        if (file.type == LOG_IMS)
            calibration_add(trial, record.data);
    }
}

/* The word NEXT parts the first file from the second. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (folder == NULL)
        set_up();
    const uint8_t *mark = size > 0 ? memmem(data, size, "NEXT", 4) : NULL;
    size_t first = mark != NULL ? (size_t)(mark - data) : size;
    put("a.log", data, first);
    put("b.log", mark != NULL ? mark + 4 : data, mark != NULL ? size - first - 4 : 0);
    capture(pipelines[0], size);
    capture(pipelines[1], size);
    inspect();
    return 0;
}
