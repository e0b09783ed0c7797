/* Streams the records of a data set that was copied off the mainframe, and says how a file fails to fit. */
#pragma once
#include "schema/plan.h"

enum record_format {
    RECFM_F,        /* one length, no framing */
    RECFM_V,        /* each behind an RDW; spanned records are joined */
    RECFM_VB,       /* the same, in blocks behind BDWs */
    RECFM_LINES,    /* ended by LF, CR or both, and padded with spaces to `record_length` */
    RECFM_UNFRAMED, /* each as long as its OCCURS DEPENDING ON counts make it */
};

/* Reads F, FB, V, VS, VB, VBS, lines or unframed, in any letter case. Fails with ERROR_CONFIG. */
bool record_format_parse(const char *name, enum record_format *format, struct error *err);

struct record_file_options {
    enum record_format format;
    size_t record_length;                /* RECFM_F, RECFM_LINES */
    size_t header_length, footer_length; /* bytes to pass over at the file's two ends */
    bool rdw_little_endian;              /* RECFM_V: not z/OS's; the length is in the RDW's last two bytes */
    bool rdw_excludes_itself;            /* RECFM_V: not z/OS's */
    const plan *plan;                    /* RECFM_UNFRAMED: measures each record */
    const codepage *codepage;            /* to tell a text-mode transfer; may be NULL */
    bool hides_bytes;                    /* no message shows any of the file, since some of it is to be redacted */
};

typedef struct record_file record_file;

/* "-" is standard input. Fails with ERROR_DATA if a regular file's size already shows that it does not fit. */
record_file *record_file_open(const char *path, const struct record_file_options *options, struct error *err);
void record_file_free(record_file *file); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(record_file, record_file_free)

/* Gives the next record without its framing, which lasts until the next call; at the end, `record->data` is NULL.
 * Fails with ERROR_DATA if the file does not fit the format. */
bool record_file_next(record_file *file, struct bytes *record, struct error *err);

/* Of the last record given, counting from 1. */
uint64_t record_file_number(const record_file *file);
/* Where it starts in the file. */
uint64_t record_file_offset(const record_file *file);

/* For an error in the last record: adds its number and place in the file, and, if the file looks wrongly framed or
 * transferred as text, puts that in the hint. Returns false. */
bool record_file_explain(const record_file *file, struct error *err);
