#include "jobs/runner/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "jobs/disk.h"

#define LOCK_FILE ".lock"
#define CHECKPOINT_FILE "checkpoint.json"
#define LINK_PREFIX ".moved-"

enum { CHECKPOINT_FORMAT = 1, LONGEST_NAME = 200 };

struct folder {
    char *path;
    int lock;           /* -1 if only looking */
    json_t *checkpoint; /* NULL if it has none that can be read */
};

struct folders {
    char *name;
    enum folders_use use;
    GArray *list;
    char *own;
    int64_t serial;
    bool saw_checkpoint;
    int64_t latest_format;
};

char *folders_name(const char *pipeline, const char *kind, const char *subject)
{
    GString *name = g_string_new(pipeline);
    g_string_append_printf(name, "+%s", kind != NULL ? kind : "");
    if (subject != NULL)
        g_string_append_uri_escaped(g_string_append_c(name, '+'), subject, NULL, FALSE);
    if (name->len > LONGEST_NAME) {
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name->str, -1);
        g_string_append_len(g_string_truncate(name, LONGEST_NAME), digest, 32);
    }
    return g_string_free(name, FALSE);
}

static struct folder *folder_at(const folders *all, size_t index)
{
    return &g_array_index(all->list, struct folder, index);
}

static struct folder *find(const folders *all, const char *path)
{
    for (size_t i = 0; i < all->list->len; i++) {
        if (strcmp(folder_at(all, i)->path, path) == 0)
            return folder_at(all, i);
    }
    return NULL;
}

/* The paths of what the folder holds. */
static GPtrArray *contents_of(const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;)
        g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    return paths;
}

static const char *base_name(const char *absolute)
{
    return strrchr(absolute, '/') + 1;
}

static bool lock_folder(struct folder *one, struct error *err)
{
    g_autofree char *path = g_build_filename(one->path, LOCK_FILE, NULL);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return disk_fail("create", path, errno, err);
    struct stat status;
    int number = fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ? 0 : errno;
    /* A lock file without a name is one that a run removed just now, as it ended. */
    if (number == 0 && fstat(descriptor, &status) == 0 && status.st_nlink > 0) {
        one->lock = descriptor;
        return true;
    }
    close(descriptor);
    if (number != 0 && number != EAGAIN)
        return disk_fail("lock", path, number, err);
    error_set(err, ERROR_OUTAGE, "this job is already running: another process holds \"%s\"", path);
    return error_set_hint(err, "Wait for it to end, or stop it. \"ironwake jobs\" shows how far it is.");
}

static json_t *read_checkpoint(folders *all, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, CHECKPOINT_FILE, NULL);
    g_autoptr(json_t) checkpoint = json_load_file(path, JSON_ALLOW_NUL, NULL);
    all->saw_checkpoint |= access(path, F_OK) == 0;
    all->serial = MAX(all->serial, json_member_integer(checkpoint, "serial"));
    all->latest_format = MAX(all->latest_format, json_member_integer(checkpoint, "format"));
    return json_member_integer(checkpoint, "format") == CHECKPOINT_FORMAT ? g_steal_pointer(&checkpoint) : NULL;
}

/* Passes over a folder that is missing or known. One of another name is not ours, whatever leads to it. */
static bool enter(folders *all, const char *path, struct error *err)
{
    g_autofree char *real = realpath(path, NULL);
    if (real == NULL)
        return errno == ENOENT || errno == ENOTDIR || disk_fail("open", path, errno, err);
    if (find(all, real) != NULL || strcmp(base_name(real), all->name) != 0)
        return true;
    struct folder one = {.path = real, .lock = -1};
    if (access(real, R_OK | X_OK) != 0)
        return disk_fail("open", real, errno, err);
    if (all->use != FOLDERS_LOOK && !lock_folder(&one, err))
        return false;
    one.checkpoint = read_checkpoint(all, g_steal_pointer(&real));
    g_array_append_val(all->list, one);
    return true;
}

static bool create(folders *all, const char *parent, struct error *err)
{
    g_autofree char *path = g_build_filename(parent, all->name, NULL);
    /* Work files hold the users' records, so the job's folder is private. */
    if (g_mkdir_with_parents(parent, 0777) != 0 || (mkdir(path, 0700) != 0 && errno != EEXIST)) {
        disk_fail("create", path, errno, err);
        return error_set_hint(err, "Name a folder that can be written, as with --set jobs.work_dir=FOLDER.");
    }
    return enter(all, path, err);
}

static bool follow_leads(folders *all, struct folder from, struct error *err)
{
    g_autoptr(GPtrArray) paths = contents_of(from.path);
    for (size_t i = 0; i < paths->len; i++) {
        if (g_str_has_prefix(base_name(paths->pdata[i]), LINK_PREFIX) && !enter(all, paths->pdata[i], err))
            return false;
    }
    size_t index;
    const json_t *phase;
    json_array_foreach (json_object_get(from.checkpoint, "finished"), index, phase) {
        if (!enter(all, json_member_text(phase, "folder"), err))
            return false;
    }
    return enter(all, json_member_text(from.checkpoint, "began_in"), err);
}

static bool create_own(folders *all, const struct job_settings *settings, struct error *err)
{
    /* A home that is full or read-only does not stop a try that works elsewhere, but a run that holds it does. */
    if (!create(all, settings->home, err) && err->kind == ERROR_OUTAGE)
        return false;
    *err = (struct error){0};
    const char *home = all->list->len > 0 ? folder_at(all, 0)->path : NULL;
    g_autofree char *own = g_build_filename(settings->work_dir, all->name, NULL);
    if (!create(all, settings->work_dir, err))
        return false;
    all->own = realpath(own, NULL);
    if (all->own == NULL || find(all, all->own) == NULL || !g_utf8_validate(all->own, -1, NULL))
        return error_set(err, ERROR_CONFIG, "cannot work in \"%s\": it must be a folder, with a path in UTF-8", own);
    if (home != NULL && strcmp(home, all->own) != 0) {
        g_autofree char *link = g_strdup_printf("%s/" LINK_PREFIX "%08x", home, g_str_hash(all->own));
        if (symlink(all->own, link) != 0 && errno != EEXIST)
            log_warning("could not note the new work folder in \"%s\": %s; give any further try the same --set", home,
                        g_strerror(errno));
    }
    return true;
}

static bool enter_existing(folders *all, const char *parent, struct error *err)
{
    g_autofree char *path = g_build_filename(parent, all->name, NULL);
    return enter(all, path, err);
}

/* Starting over would delete that release's work. */
static bool check_format(const folders *all, struct error *err)
{
    if (all->latest_format <= CHECKPOINT_FORMAT)
        return true;
    error_set(err, ERROR_FAILED,
              "cannot read job \"%s\"'s checkpoint of version %" G_GINT64_FORMAT "; this ironwake reads version %d",
              all->name, all->latest_format, CHECKPOINT_FORMAT);
    return error_set_hint(err, "Upgrade to the release that wrote it, or delete the folder \"%s\" to start over.",
                          all->own);
}

folders *folders_open(const struct job_settings *settings, const char *name, enum folders_use use, struct error *err)
{
    g_autoptr(folders) all = g_new(folders, 1);
    *all = (folders){.name = g_strdup(name), .use = use, .list = g_array_new(FALSE, FALSE, sizeof(struct folder))};
    bool opened = use == FOLDERS_CREATE
                      ? create_own(all, settings, err)
                      : enter_existing(all, settings->home, err) && enter_existing(all, settings->work_dir, err);
    for (size_t i = 0; opened && i < all->list->len; i++)
        opened = follow_leads(all, *folder_at(all, i), err);
    return opened && (use != FOLDERS_CREATE || check_format(all, err)) ? g_steal_pointer(&all) : NULL;
}

static void remove_if_unused(const char *folder)
{
    g_autoptr(GPtrArray) paths = contents_of(folder);
    for (size_t i = 0; i < paths->len; i++) {
        bool leads_nowhere = access(paths->pdata[i], F_OK) != 0;
        if (strcmp(base_name(paths->pdata[i]), LOCK_FILE) != 0 && !leads_nowhere)
            return;
    }
    for (size_t i = 0; i < paths->len; i++)
        unlink(paths->pdata[i]);
    rmdir(folder);
}

void folders_close(folders *all)
{
    if (all == NULL)
        return;
    /* Home comes last, when its links lead nowhere any more. */
    for (size_t i = all->list->len; i-- > 0;) {
        struct folder *one = folder_at(all, i);
        if (one->lock >= 0) {
            remove_if_unused(one->path);
            close(one->lock);
        }
        json_decref(one->checkpoint);
        g_free(one->path);
    }
    g_array_unref(all->list);
    g_free(all->own);
    g_free(all->name);
    g_free(all);
}

const char *folders_own(const folders *all)
{
    return all->own;
}

static const json_t *checkpoint_that_counts(const folders *all)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < all->list->len; i++) {
        const json_t *candidate = folder_at(all, i)->checkpoint;
        const struct folder *first = find(all, json_member_text(candidate, "began_in"));
        if (first != NULL && json_equal(json_object_get(first->checkpoint, "id"), json_object_get(candidate, "id")) &&
            json_member_integer(candidate, "serial") > json_member_integer(best, "serial"))
            best = candidate;
    }
    return best;
}

json_t *folders_checkpoint(const folders *all)
{
    return json_deep_copy(checkpoint_that_counts(all));
}

bool folders_lost_checkpoint(const folders *all)
{
    return all->saw_checkpoint && checkpoint_that_counts(all) == NULL;
}

bool folders_in_use(const folders *all)
{
    bool held = false;
    for (size_t i = 0; !held && i < all->list->len; i++) {
        g_autofree char *path = g_build_filename(folder_at(all, i)->path, LOCK_FILE, NULL);
        struct flock wanted = {.l_type = F_RDLCK};
        int descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (descriptor >= 0) {
            held = fcntl(descriptor, F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
            close(descriptor);
        }
    }
    return held;
}

json_t *folders_survey(const folders *all, int64_t *bytes)
{
    json_t *found = json_array();
    *bytes = 0;
    for (size_t i = 0; i < all->list->len; i++) {
        g_autoptr(GPtrArray) paths = contents_of(folder_at(all, i)->path);
        json_array_append_new(found, json_of_text(bytes_of_text(folder_at(all, i)->path)));
        for (size_t file = 0; file < paths->len; file++) {
            struct stat status;
            *bytes += lstat(paths->pdata[file], &status) == 0 ? status.st_blocks * 512 : 0;
        }
    }
    return found;
}

bool folders_save(folders *all, json_t *checkpoint, struct error *err)
{
    json_object_set_new(checkpoint, "format", json_integer(CHECKPOINT_FORMAT));
    json_object_set_new(checkpoint, "serial", json_integer(++all->serial));
    g_autofree char *path = g_build_filename(all->own, CHECKPOINT_FILE, NULL);
    g_autofree char *parent = g_path_get_dirname(all->own);
    g_autofree char *text = json_dumps(checkpoint, JSON_INDENT(1));
    return disk_replace(path, bytes_of_text(text), err) && disk_sync(parent, err);
}

static bool is_kept(const json_t *checkpoint, const char *folder, const char *name)
{
    if (strcmp(name, LOCK_FILE) == 0 || g_str_has_prefix(name, LINK_PREFIX) || strcmp(name, CHECKPOINT_FILE) == 0)
        return true;
    size_t index;
    const json_t *phase;
    json_array_foreach (json_object_get(checkpoint, "finished"), index, phase) {
        if (strcmp(json_member_text(phase, "folder"), folder) == 0 &&
            json_object_get(json_object_get(phase, "files"), name) != NULL)
            return true;
    }
    return false;
}

static bool delete_checkpoint(const char *folder, struct error *err)
{
    g_autofree char *path = g_build_filename(folder, CHECKPOINT_FILE, NULL);
    if (unlink(path) != 0)
        return errno == ENOENT || disk_fail("delete", path, errno, err);
    /* If a power cut brings it back, that is no worse than one just before now. */
    struct error ignored;
    disk_sync(folder, &ignored);
    return true;
}

/* The one where the job began goes first, so that a crash in between brings no older one back into force. */
static bool delete_checkpoints(folders *all, struct error *err)
{
    const struct folder *first = find(all, json_member_text(checkpoint_that_counts(all), "began_in"));
    bool deleted = first == NULL || delete_checkpoint(first->path, err);
    for (size_t i = 0; deleted && i < all->list->len; i++)
        deleted = delete_checkpoint(folder_at(all, i)->path, err);
    return deleted;
}

bool folders_sweep(folders *all, const json_t *checkpoint, struct error *err)
{
    if (checkpoint == NULL && !delete_checkpoints(all, err))
        return false;
    for (size_t i = 0; i < all->list->len; i++) {
        g_autoptr(GPtrArray) paths = contents_of(folder_at(all, i)->path);
        for (size_t file = 0; file < paths->len; file++) {
            const char *path = paths->pdata[file];
            if (!is_kept(checkpoint, folder_at(all, i)->path, base_name(path)) && unlink(path) != 0 && errno != ENOENT)
                return disk_fail("delete", path, errno, err);
        }
    }
    return true;
}
