#include "simulate/scaffold.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "base/json.h"
#include "schema/copybook.h"

#define PIPELINE_FILE "pipeline.yaml"
#define DBD_FILE "SIMDB.dbd"

static const struct item *find_key(const struct layout *record, const char *name, struct error *err)
{
    if (name != NULL)
        return layout_find(record, name, err);
    for (guint i = 0; i < record->items->len; i++) {
        const struct item *item = record->items->pdata[i];
        if (item->kind != ITEM_GROUP && item->name != NULL && item_table(item) == NULL && !item_moves(item))
            return item;
    }
    error_set(err, ERROR_CONFIG, "the copybook has no field outside its tables that could be the key");
    return NULL;
}

/* A JSON string is a YAML string too. */
static void append_quoted(GString *yaml, const char *before, const char *text, const char *after)
{
    g_autoptr(json_t) string = json_string_nocheck(text);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    g_string_append_printf(yaml, "%s%s%s", before, quoted != NULL ? quoted : text, after);
    free(quoted);
}

static char *pipeline_text(const struct scaffold *wanted, const struct layout *record, const struct item *key)
{
    GString *yaml = g_string_new("name: simulated\nqueue: local:queue.db\ntarget: sqlite:target.db\nsource:\n");
    g_string_append(yaml, wanted->is_ims ? "  type: ims\n  feed: feed.jsonl\n  logs:\n" : "  type: cics\n  logs:\n");
    for (int i = 1; i <= (wanted->is_ims ? wanted->subsystems : 1); i++)
        g_string_append_printf(yaml, "    - logs/%s%d-*.log\n", wanted->is_ims ? "ims" : "cics", i);
    g_autofree char *copybook = g_canonicalize_filename(wanted->copybook, NULL);
    append_quoted(yaml, "mappings:\n  records:\n    copybook: ", copybook, "\n");
    g_autofree char *key_name = item_qualified_name(record, key);
    if (wanted->is_ims)
        g_string_append(yaml, "    dbd: " DBD_FILE "\n    segment: RECORD\n");
    else
        append_quoted(yaml, "    dataset: SIMULATE.RECORDS.KSDS\n    key: [", key_name, "]\n");
    return g_string_free(yaml, false);
}

static char *dbd_text(const struct layout *record, const struct item *key)
{
    return g_strdup_printf("         DBD   NAME=SIMDB,ACCESS=HIDAM,EXIT=(*,KEY,DATA,LOG)\n"
                           "         SEGM  NAME=RECORD,PARENT=0,BYTES=%zu\n"
                           "         FIELD NAME=(KEY,SEQ,U),START=%zu,BYTES=%zu,TYPE=%c\n"
                           "         DBDGEN\n"
                           "         END\n",
                           record->length, key->offset + 1, key->length, key->kind == ITEM_PACKED ? 'P' : 'C');
}

static bool write_file(const char *path, const char *text, struct error *err)
{
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents(path, text, -1, &failure) || error_set(err, ERROR_FAILED, "%s", failure->message);
}

char *scaffold_write(const struct scaffold *wanted, struct error *err)
{
    g_autoptr(layout) record = copybook_load(wanted->copybook, NULL, err);
    const struct item *key = record != NULL ? find_key(record, wanted->key, err) : NULL;
    if (key == NULL)
        return NULL;
    g_autofree char *path = g_build_filename(wanted->folder, PIPELINE_FILE, NULL);
    g_autofree char *dbd_path = g_build_filename(wanted->folder, DBD_FILE, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS) || g_file_test(dbd_path, G_FILE_TEST_EXISTS)) {
        error_set(err, ERROR_CONFIG, "the folder \"%s\" holds a pipeline already", wanted->folder);
        error_set_hint(err, "Name a new folder.");
        return NULL;
    }
    if (g_mkdir_with_parents(wanted->folder, 0777) != 0) {
        error_set(err, ERROR_FAILED, "could not create the folder \"%s\": %s", wanted->folder, g_strerror(errno));
        return NULL;
    }
    g_autofree char *yaml = pipeline_text(wanted, record, key), *definition = dbd_text(record, key);
    bool written = write_file(path, yaml, err) && (!wanted->is_ims || write_file(dbd_path, definition, err));
    return written ? g_steal_pointer(&path) : NULL;
}

void scaffold_remove(const struct scaffold *wanted)
{
    g_autofree char *path = g_build_filename(wanted->folder, PIPELINE_FILE, NULL);
    g_autofree char *dbd_path = g_build_filename(wanted->folder, DBD_FILE, NULL);
    g_unlink(path);
    g_unlink(dbd_path);
}
