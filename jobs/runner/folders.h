/* The folders that one job's tries have used, locked, and the checkpoint among them.
 *
 * Each work folder has a folder for the job, which holds a lock, work files and a checkpoint. A try writes only in its
 * own, so it gets on when the others' disks are full. It leaves a link to its own at home, if it can, for later tries.
 * The checkpoint with the highest serial number counts, for as long as the folder where its job began has one of that
 * job: so deleting that one ends the job, even in folders that no link leads to. */
#pragma once
#include "jobs/runner.h"

typedef struct folders folders;

enum folders_use {
    FOLDERS_LOOK,  /* changes and locks nothing */
    FOLDERS_LOCK,  /* locks those that exist */
    FOLDERS_CREATE /* also creates this try's own */
};

/* The name of a job's folder, or with a NULL `kind`, how those of a pipeline begin. The caller frees it. */
char *folders_name(const char *pipeline, const char *kind, const char *subject);

folders *folders_open(const struct job_settings *settings, const char *name, enum folders_use use, struct error *err);
/* Unlocks them, and removes those that hold nothing. Accepts NULL. */
void folders_close(folders *all);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(folders, folders_close)

/* The absolute path of this try's own. */
const char *folders_own(const folders *all);
/* A copy of the checkpoint that counted when they were opened, which the caller owns; or NULL. */
json_t *folders_checkpoint(const folders *all);
/* There were checkpoints, but none that could be read or that counts. */
bool folders_lost_checkpoint(const folders *all);
bool folders_in_use(const folders *all);
/* The folders that exist, as an array that the caller owns, and the bytes of the files in them. */
json_t *folders_survey(const folders *all, int64_t *bytes);

/* Adds the format and a serial number. Durable when it returns. */
bool folders_save(folders *all, json_t *checkpoint, struct error *err);
/* Deletes the work files that no finished phase of `checkpoint` names. If that is NULL, the checkpoints go too. */
bool folders_sweep(folders *all, const json_t *checkpoint, struct error *err);
