/* Writes logs record by record into a scratch folder, and reads them through a source.
 *
 * Records are ASCII for the sake of the tests' eyes: a key of two characters and a value of two, then in a VSAM record
 * two more that the mapping of SECRETS redacts. The mapped data sets are ACCTS, SECRETS, JOURNAL (an ESDS), SLOTS (an
 * RRDS) and TEMP (not recoverable). In IMS they are the segments DB/ROOT and DB/LEAF, but not DB/MID between them. */
#pragma once
#include "capture/cics/record.h"
#include "capture/log/framing.h"
#include "cli/pipeline.h"
#include "support/scratch.h"

struct rig {
    struct source_settings settings;
    struct pipeline *pipeline;
    size_t mapping_count;
    json_t *saved;
    uint64_t clock;
    GString *brief; /* of the last run: a line for each message, without its position */
    GString *exact; /* of all runs, with positions */
    struct error err;
    char *waiting; /* of the last run, as JSON */
};
extern struct rig rig;

void rig_start_cics(void);
void rig_start_ims(void);
void rig_stop(void);
/* Forgets what was read. */
void rig_rewind(void);
void rig_patterns(const char *separated_by_spaces);

/* Reads what can be read, from the saved state. It does so twice, the second time with a save and a fresh source after
 * every message, and checks that the two agree. False if the source failed. */
bool rig_run(void);
/* A run that must give these lines and then be idle. */
#define rig_expect(lines)                                                                                              \
    do {                                                                                                               \
        assert_ok(rig_run(), rig.err);                                                                                 \
        cr_assert_str_eq(rig.brief->str, lines);                                                                       \
    } while (0)
/* A run that must give these lines and then report damage, with `text` somewhere in the error. */
#define rig_expect_damage(lines, text)                                                                                 \
    do {                                                                                                               \
        cr_assert_not(rig_run(), "%s", rig.brief->str);                                                                \
        cr_assert_eq(rig.err.kind, ERROR_DAMAGED, "%s", rig.err.cause);                                                \
        cr_assert(rig_error_has(text), "%s\n%s\n%s", rig.err.cause, rig.err.context, rig.err.hint);                    \
        cr_assert_str_eq(rig.brief->str, lines);                                                                       \
    } while (0)
#define rig_expect_accepted(lines)                                                                                     \
    do {                                                                                                               \
        rig.settings.accept_gap = true;                                                                                \
        rig_expect(lines);                                                                                             \
        rig.settings.accept_gap = false;                                                                               \
    } while (0)
#define rig_expect_waiting(text) cr_assert(strstr(rig.waiting, text) != NULL, "%s", rig.waiting)
bool rig_error_has(const char *text);

void file_put(const char *name, const void *data, size_t length);
void file_append(const char *name, const char *text);
void file_remove(const char *name);
void file_rename(const char *from, const char *to);
void file_patch(const char *name, size_t offset, const char *bytes);
void file_shorten(const char *name, size_t by);

/* A log that is being built. Its frames are numbered from 0. The rig frees it. */
struct test_log {
    GPtrArray *frames;
    enum log_framing framing;
    size_t written; /* frames */
    uint64_t lsn;
    size_t pointer_at, token_at;
    char name[9];
};
struct test_log *test_log_new(const char *name);
/* The caller frees the result. */
GByteArray *test_log_bytes(const struct test_log *log, size_t from, size_t to);
void test_log_put(const struct test_log *log, const char *file, size_t from, size_t to);
/* Makes a file of the frames since the last call. */
void test_log_write(struct test_log *log, const char *file);

struct region {
    struct test_log *log;
    const char *applid;
    uint64_t start, block;
    bool backout; /* flags the records that follow */
    int address;  /* the RBA or RRN of the records that follow */
};
/* Writes its start-of-run record, and the tie-ups of every data set, each under its own name as the file's. */
struct region region_start(struct test_log *log, const char *applid);
/* A block header and a record, in a frame each. */
void cics_raw(struct region *region, int task, const char *component, const void *data, size_t length);
void cics_tie_up(struct region *region, const char *file, const char *dataset, enum cics_dataset_type type);
/* `image` is NULL for a kind that has no key. */
void cics(struct region *region, int task, enum cics_kind kind, const char *file, const char *image);
/* An insert into ACCTS, and its commit. */
void cics_unit(struct region *region, int task, const char *image);

/* `body` is in hex, from the record's type to its suffix. */
void ims_raw(struct test_log *log, const char *body);
void ims_noise(struct test_log *log);
/* The elements of one change, in hex. `key` and `data` may be NULL. They last as long as the rig. */
const char *ims_elements(const char *exit, const char *function, const char *segment_type, const char *key,
                         const char *data);
void ims_change_record(struct test_log *log, int unit, int flags, const char *elements);
void ims_change(struct test_log *log, int unit, const char *function, const char *segment_type, const char *key,
                const char *data);
/* A record that has a recovery token and nothing more but, for SETS and ROLS, the `savepoint`. */
void ims(struct test_log *log, int unit, int code, int savepoint);
/* An insert of a root, and its commit. */
void ims_unit(struct test_log *log, int unit, const char *data);

enum { COMMIT = 0x3730, ABORT = 0x3801, SETS = 0x9930, ROLS = 0x9934, END_OF_JOB = 0x9928, CHECKPOINT = 0x4100 };

/* Text that lasts as long as the rig. */
const char *rig_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Feed lines at the rig's next time. A job's log is ID.job. */
const char *feed_start_line(const char *id);
const char *feed_end_line(const char *id);
