#include "queue/condensed/index.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define INDEX_VERSION 1
/* So wide that names sort in order. */
#define PARTITION_FORMAT "%05d"
#define CUT_FORMAT "%010" PRId64
#define ANY_CUT "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"

char *index_path(int partition, int64_t cut, const char *suffix)
{
    return g_strdup_printf(INDEX_FOLDER "/" PARTITION_FORMAT "/" CUT_FORMAT ".%s", partition, cut, suffix);
}

char *index_pending_path(int partition, int64_t cut, size_t file)
{
    g_autofree char *suffix = g_strdup_printf("%zu.pending", file);
    return index_path(partition, cut, suffix);
}

char *index_rows_path(const char *mapping, int partition, int64_t cut, size_t layout)
{
    /* A table's name may have any character, and begin as a hidden folder's or the index's does. */
    g_autoptr(GString) path = g_string_new(NULL);
    if (*mapping == '.' || *mapping == '_')
        g_string_append_printf(path, "%%%02X", *mapping++);
    g_string_append_uri_escaped(path, mapping, NULL, TRUE);
    return g_strdup_printf("%s/" PARTITION_FORMAT "-" CUT_FORMAT "-v%03zu.avro", path->str, partition, cut, layout);
}

bool index_report_damage(const char *path, const char *fault, struct error *err)
{
    error_set(err, ERROR_DAMAGED, "condense file \"%s\" %s", path, fault);
    return error_set_hint(err, "Restore it from a backup. If the topic still has its changes, condense them into a "
                               "new folder.");
}

bool index_report_unreadable(const char *path, int number, struct error *err)
{
    return number == ENOENT
               ? index_report_damage(path, "is missing", err)
               : error_set(err, ERROR_FAILED, "could not read condense file \"%s\": %s", path, g_strerror(number));
}

json_t *index_checksum(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
}

static json_t *checksum_of(const json_t *object)
{
    g_autofree char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);
    return index_checksum(XXH3_64bits(text, strlen(text)));
}

char *index_seal(const json_t *object)
{
    g_autoptr(json_t) sealed = json_pack("{si}", "version", INDEX_VERSION);
    json_object_update(sealed, (json_t *)object);
    json_object_set_new(sealed, "checksum", checksum_of(sealed));
    return json_dumps(sealed, JSON_INDENT(1));
}

static json_t *read_sealed(const char *folder, const char *name, struct error *err)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (access(path, R_OK) != 0) {
        index_report_unreadable(path, errno, err);
        return NULL;
    }
    g_autoptr(json_t) object = json_load_file(path, 0, NULL);
    if (json_member_integer(object, "version") > INDEX_VERSION) {
        error_set(err, ERROR_FAILED, "cannot read \"%s\", of version %" PRId64 "; this ironwake reads version %d", path,
                  json_member_integer(object, "version"), INDEX_VERSION);
        error_set_hint(err, "Upgrade to the release that wrote it.");
        return NULL;
    }
    g_autoptr(json_t) stated = json_incref(json_object_get(object, "checksum"));
    json_object_del(object, "checksum");
    g_autoptr(json_t) found = stated != NULL ? checksum_of(object) : NULL;
    if (json_equal(stated, found))
        return g_steal_pointer(&object);
    index_report_damage(path, "is damaged", err);
    return NULL;
}

json_t *index_read_head(const char *folder, struct error *err)
{
    if (g_file_test(folder, G_FILE_TEST_IS_DIR))
        return read_sealed(folder, INDEX_HEAD, err);
    error_set(err, ERROR_CONFIG, "there is no folder \"%s\"", folder);
    error_set_hint(err, "Name the folder that was given to \"ironwake condense\".");
    return NULL;
}

/* The highest number that stands `skip` bytes into the name of a file that matches; 0 if none does. */
static int64_t highest_number(const char *folder, const char *pattern, size_t skip)
{
    g_autoptr(GString) whole = g_string_new(NULL);
    for (const char *at = folder; *at != '\0'; at++)
        g_string_append_printf(whole, "%s%c", strchr("\\*?[", *at) != NULL ? "\\" : "", *at);
    g_string_append_printf(whole, "/%s", pattern);
    glob_t found = {0};
    int64_t highest = 0;
    glob(whole->str, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        highest = MAX(highest, g_ascii_strtoll(strrchr(found.gl_pathv[i], '/') + 1 + skip, NULL, 10));
    globfree(&found);
    return highest;
}

static int64_t last_cut_with_rows(const char *folder, int partition)
{
    g_autofree char *start = g_strdup_printf(PARTITION_FORMAT "-", partition);
    g_autofree char *pattern = g_strconcat("*/", start, ANY_CUT "-v*.avro", NULL);
    return highest_number(folder, pattern, strlen(start));
}

bool index_is_absent(const char *folder)
{
    g_autofree char *head = g_build_filename(folder, INDEX_HEAD, NULL);
    return !g_file_test(head, G_FILE_TEST_EXISTS) &&
           highest_number(folder, "*/[0-9][0-9][0-9][0-9][0-9]-" ANY_CUT "-v*.avro", sizeof "00000") == 0 &&
           highest_number(folder, INDEX_FOLDER "/*/" ANY_CUT ".json", 0) == 0;
}

static bool find_last_cut(const char *folder, int partition, int64_t *last, struct error *err)
{
    g_autofree char *rests = g_strdup_printf(INDEX_FOLDER "/" PARTITION_FORMAT "/" ANY_CUT ".rest", partition);
    g_autofree char *cuts = g_strdup_printf(INDEX_FOLDER "/" PARTITION_FORMAT "/" ANY_CUT ".json", partition);
    /* In this order, since condense may be adding a cut. */
    int64_t with_rows = last_cut_with_rows(folder, partition), with_rest = highest_number(folder, rests, 0);
    *last = highest_number(folder, cuts, 0);
    if (*last >= MAX(with_rows, with_rest))
        return true;
    g_autofree char *name = index_path(partition, *last + 1, "json");
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return index_report_damage(path, "is missing", err);
}

json_t *index_read_cut(const char *folder, int partition, int64_t cut, struct error *err)
{
    g_autofree char *name = index_path(partition, cut, "json");
    g_autoptr(json_t) found = cut > 0 ? read_sealed(folder, name, err) : json_object();
    if (found == NULL || cut == 0 ||
        (json_member_integer(found, "cut") == cut && json_member_integer(found, "partition") == partition))
        return g_steal_pointer(&found);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    index_report_damage(path, "describes another cut than its name says", err);
    return NULL;
}

json_t *index_read_last_cuts(const char *folder, const json_t *head, struct error *err)
{
    g_autoptr(json_t) cuts = json_array();
    for (int i = 0; i < json_member_integer(head, "partitions"); i++) {
        int64_t last;
        if (!find_last_cut(folder, i, &last, err) ||
            json_array_append_new(cuts, index_read_cut(folder, i, last, err)) != 0)
            return NULL;
    }
    return g_steal_pointer(&cuts);
}
