/* Lists and abandons the jobs that have a checkpoint. */
#include "jobs/runner.h"
#include "jobs/runner/folders.h"

/* NULL if the folders hold no job. */
static json_t *describe(const folders *all, bool running)
{
    g_autoptr(json_t) checkpoint = folders_checkpoint(all);
    if (checkpoint == NULL)
        return NULL;
    json_t *identity = json_object_get(checkpoint, "identity"), *phases = json_object_get(identity, "phases");
    json_t *failure = json_object_get(checkpoint, "failure"), *inputs = json_array(), *input;
    size_t index, finished = json_array_size(json_object_get(checkpoint, "finished"));
    json_array_foreach (json_object_get(identity, "inputs"), index, input)
        json_array_append(inputs, json_object_get(input, "path"));
    int64_t bytes;
    json_t *places = folders_survey(all, &bytes);
    const char *state = running ? "running" : failure != NULL ? "failed" : "interrupted";
    return json_pack("{sssssssssO?sIsO?sososO?sosI}", "id", json_member_text(checkpoint, "id"), "job",
                     json_member_text(checkpoint, "title"), "kind", json_member_text(checkpoint, "kind"), "state",
                     state, "phase", json_array_get(phases, finished), "finished_phases", (json_int_t)finished,
                     "phases", phases, "started", json_of_time(json_member_integer(checkpoint, "started")), "inputs",
                     inputs, "failure", failure, "folders", places, "bytes", (json_int_t)bytes);
}

static bool add_names(GTree *names, const char *parent, const char *prefix, struct error *err)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) listing = g_dir_open(parent, 0, &failure);
    if (listing == NULL)
        return failure->code == G_FILE_ERROR_NOENT || failure->code == G_FILE_ERROR_NOTDIR ||
               error_set(err, ERROR_FAILED, "could not list the jobs: %s", failure->message);
    for (const char *name; (name = g_dir_read_name(listing)) != NULL;) {
        if (g_str_has_prefix(name, prefix))
            g_tree_insert(names, g_strdup(name), NULL);
    }
    return true;
}

static int compare_names(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

/* An object with each job's entry under the name of its folder. */
static json_t *find_jobs(const struct job_settings *settings, const char *pipeline, struct error *err)
{
    g_autofree char *prefix = folders_name(pipeline, NULL, NULL);
    g_autoptr(GTree) names = g_tree_new_full(compare_names, NULL, g_free, NULL);
    g_autoptr(json_t) found = json_object();
    if (!add_names(names, settings->home, prefix, err) || !add_names(names, settings->work_dir, prefix, err))
        return NULL;
    for (GTreeNode *at = g_tree_node_first(names); at != NULL; at = g_tree_node_next(at)) {
        g_autoptr(folders) all = folders_open(settings, g_tree_node_key(at), FOLDERS_LOOK, err);
        if (all == NULL)
            return NULL;
        json_t *entry = describe(all, folders_in_use(all));
        if (entry != NULL)
            json_object_set_new(found, g_tree_node_key(at), entry);
    }
    return g_steal_pointer(&found);
}

json_t *jobs_list(const struct job_settings *settings, const char *pipeline, struct error *err)
{
    g_autoptr(json_t) found = find_jobs(settings, pipeline, err);
    if (found == NULL)
        return NULL;
    json_t *list = json_array(), *entry;
    const char *name;
    json_object_foreach (found, name, entry)
        json_array_append(list, entry);
    return list;
}

json_t *jobs_abandon(const struct job_settings *settings, const char *pipeline, const char *id, struct error *err)
{
    g_autoptr(json_t) found = find_jobs(settings, pipeline, err);
    if (found == NULL)
        return NULL;
    const char *name;
    json_t *listed;
    json_object_foreach (found, name, listed) {
        if (strcmp(json_member_text(listed, "id"), id) != 0)
            continue;
        g_autoptr(folders) all = folders_open(settings, name, FOLDERS_LOCK, err);
        if (all == NULL)
            return NULL;
        /* Another job may have taken its place before the lock was ours. */
        g_autoptr(json_t) entry = describe(all, false);
        if (strcmp(json_member_text(entry, "id"), id) == 0)
            return folders_sweep(all, NULL, err) ? g_steal_pointer(&entry) : NULL;
    }
    error_set(err, ERROR_CONFIG, "the pipeline \"%s\" has no unfinished job \"%s\"", pipeline, id);
    error_set_hint(err, "\"ironwake jobs PIPELINE\" shows the ids.");
    return NULL;
}
