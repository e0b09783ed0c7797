#include "support/scratch.h"

#include <glib/gstdio.h>

static char *folder;
static GStringChunk *paths;

const char *scratch_path(const char *name)
{
    if (folder == NULL) {
        folder = g_dir_make_tmp("ironwake-XXXXXX", NULL);
        paths = g_string_chunk_new(256);
    }
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_string_chunk_insert(paths, path);
}

void scratch_remove(void)
{
    if (folder == NULL)
        return;
    g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files)) != NULL;)
        g_remove(scratch_path(name));
    g_rmdir(folder);
    g_clear_pointer(&folder, g_free);
    g_string_chunk_free(paths);
}
