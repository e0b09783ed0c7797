/* `check --data`: decodes a pipeline's logs or an unload, writes nothing, and prints what is invalid. */
#pragma once
#include "cli/pipeline.h"

struct data_check {
    const char *mapping, *file; /* both NULL for the logs; `mapping` alone if the pipeline has just one */
    const char *recfm;          /* or NULL */
    int64_t as_of;              /* the time whose layouts the file is in */
    bool as_json;
};

/* Fails with ERROR_DATA if a record would stop apply. */
bool check_data(const struct pipeline *loaded, const struct data_check *request, struct error *err);
