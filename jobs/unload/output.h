/* Writes a file of records in format F, V or VB, which appears under its name only once it is whole and durable. */
#pragma once
#include "schema/record_file.h"

#define LONGEST_BLOCK 32760

struct output_form {
    enum record_format format;
    size_t record_length; /* RECFM_F */
    size_t block_size;    /* RECFM_VB: a block takes records while they fit in this many bytes, its BDW included */
};

typedef struct record_output record_output;
/* RECFM_UNFRAMED writes the bytes as they come. */
record_output *record_output_open(const char *path, struct output_form form, struct error *err);
void record_output_free(record_output *file); /* accepts NULL; leaves nothing unless it was finished */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(record_output, record_output_free)

/* Fails with ERROR_DATA if the format cannot hold the record. */
bool record_output_put(record_output *file, struct bytes record, struct error *err);
bool record_output_finish(record_output *file, struct error *err);
