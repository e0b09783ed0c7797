/* Reads the records of one log file, which may be growing or being overwritten. */
#pragma once
#include <sys/stat.h>

#include "capture/log/framing.h"

/* Starts as {0}. */
typedef struct log_file {
    char *path; /* NULL while closed */
    int descriptor;
    enum log_type type;
    struct buffer window;
    int64_t window_at;
    size_t read_size;
    int64_t reads; /* that brought new bytes; it goes on counting from file to file */
} log_file;

enum file_step {
    FILE_RECORD,
    FILE_END,
    FILE_CUT,     /* the file ends inside a record or a block */
    FILE_DAMAGED, /* `err` says where */
    FILE_CHANGED, /* the file is gone, or no longer has what was read before the place */
    FILE_FAILED,
};

/* Closes any earlier file. FILE_RECORD on success. Otherwise sets `err`. */
enum file_step log_file_open(struct log_file *file, const char *path, enum log_type type, struct error *err);
void log_file_close(struct log_file *file);
/* Closes it and frees its memory. */
void log_file_clear(struct log_file *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(log_file, log_file_clear)

/* Gives the place before the first record. FILE_CUT or FILE_END if the file is too short to tell. */
enum file_step log_file_start(struct log_file *file, struct log_place *place, struct error *err);

/* Opens a log of either type for a look at it, or says why it is none. */
bool log_file_open_any(struct log_file *file, const char *path, struct log_place *place, struct error *err);

/* The record lasts until the next call. Without a record, `place` is left at the item at fault. */
enum file_step log_file_next(struct log_file *file, struct log_place *place, struct log_record *record,
                             struct error *err);

/* For the CICS record just read: FILE_DAMAGED if damage follows it directly, else FILE_RECORD or a failure to read.
 * The record stays valid. */
enum file_step log_file_look_past(struct log_file *file, const struct log_place *after, struct log_record *record,
                                  struct error *err);

/* Moves `place` to the first spot from `offset` on where reading can go on (FILE_RECORD), or gives FILE_END. */
enum file_step log_file_skip_to(struct log_file *file, struct log_place *place, int64_t offset, struct error *err);

/* Adds the file and the byte offset to `err`. Returns false. */
bool log_file_blame(const char *path, int64_t offset, struct error *err);

/* Whether two looks at a path saw the same file, with no write in between. */
bool file_unchanged(const struct stat *a, const struct stat *b);
