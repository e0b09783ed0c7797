/* The pipeline file, read and checked, with its mappings compiled and its paths resolved. */
#pragma once
#include "apply/apply.h"
#include "capture/source.h"
#include "jobs/settings.h"
#include "queue/queue.h"
#include "schema/mapping.h"

typedef struct pipeline {
    char *path;
    char **overrides; /* may be NULL */
    char *name;
    char *cdc_topic, *exception_topic, *uow_topic;
    int partitions;
    struct queue_settings queue;
    struct source_settings source;
    struct target_settings target;
    struct exception_limits exception_limits;
    struct job_settings jobs;
    struct stats_settings stats;
    struct mapping **mappings; /* an IMS parent comes before its dependents; otherwise in the file's order */
    size_t mapping_count;
} pipeline;

/* `overrides` holds the a.b=value of each --set, and may be NULL. Touches no queue, target or log. */
struct pipeline *pipeline_load(const char *path, char *const *overrides, struct error *err);
/* As pipeline_load, for text that would lie at `path`. */
struct pipeline *pipeline_parse(const char *path, struct bytes text, char *const *overrides, struct error *err);
/* As mapping_find. */
const struct mapping *pipeline_find_mapping(const struct pipeline *loaded, const char *name, struct error *err);
/* For another thread, which may outlast the owner. It lasts until each holder has called pipeline_free. */
struct pipeline *pipeline_hold(const struct pipeline *loaded);
void pipeline_free(struct pipeline *loaded); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pipeline, pipeline_free)

/* Whether any of its mappings does. */
bool pipeline_redacts(const struct pipeline *loaded);
