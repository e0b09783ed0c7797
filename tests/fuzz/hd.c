/* Walks the input as an HD unload of a database of three levels. Each record is behind one byte that gives its length.
 */
#include "jobs/unload/hd.h"

#include "cli/setup/descriptions.h"
#include "schema/mapping_layout.h"

static const char source[] = "         DBD   NAME=DB,ACCESS=HDAM\n"
                             "         SEGM  NAME=A,PARENT=0,BYTES=4\n"
                             "         FIELD NAME=(KA,SEQ,U),START=2,BYTES=2\n"
                             "         SEGM  NAME=B,PARENT=A,BYTES=4\n"
                             "         FIELD NAME=F,START=1,BYTES=4\n"
                             "         SEGM  NAME=C,PARENT=B,BYTES=4\n"
                             "         FIELD NAME=(KC,SEQ,U),START=1,BYTES=3\n"
                             "         DBDGEN\n";

static void take(hd_walk *walk, struct bytes record)
{
    struct error err = {0};
    struct hd_segment segment;
    g_autofree uint8_t *alone = g_memdup2(record.data, record.length);
    if (!hd_walk_take(walk, (struct bytes){alone, record.length}, &segment, &err))
        g_assert(err.kind == ERROR_DATA);
    else if (segment.source.data != NULL)
        g_assert(segment.root_length == 2 && segment.data.data + segment.data.length <= alone + record.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static GPtrArray *mappings;
    struct error err = {0};
    if (mappings == NULL) {
        g_autoptr(dbd) database = dbd_parse(bytes_of_text(source), "fuzz.dbd", &err);
        mappings = mapping_list_new();
        if (database == NULL || !mapping_list_add_segments(mappings, database, NULL, &err))
            g_error("%s", err.cause);
    }
    const struct dbd_segment *types[3];
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        types[i] = mapping_segment(mappings->pdata[i]);
    g_autoptr(hd_walk) walk =
        hd_walk_new((struct mapping *const *)mappings->pdata, mappings->len, mappings->pdata[0], 0);
    g_auto(buffer) header = {0};
    hd_put_totals(types, G_N_ELEMENTS(types), NULL, &header);
    /* Half the inputs get a good header, so that segments are reached. */
    if (size % 2 == 0)
        take(walk, buffer_bytes(&header));
    for (size_t at = 0; at < size; at += 1 + data[at])
        take(walk, (struct bytes){data + at + 1, MIN(data[at], size - at - 1)});
    hd_walk_end(walk, &err);
    return 0;
}
