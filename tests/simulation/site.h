/* The pipeline of one run: what its source holds, how it is mapped, and the policies. */
#pragma once
#include "cli/pipeline.h"

#define MOST_MAPPINGS 3
#define MOST_SITE_PARTITIONS 3

/* In IBM-037. */
enum kind { ANY_KIND = 0, KIND_A = 0xC1, KIND_L = 0xD3, KIND_X = 0xE7 };

/* Each adds a field and moves another. */
enum layout_change_kind { CHANGE_NONE, CHANGE_BACKFILLED, CHANGE_WITHOUT_BACKFILL, CHANGE_UNSAFE };

struct site_table {
    const char *name;
    int source;     /* an index into the site's sources */
    enum kind kind; /* that `where` asks for */
};

struct site {
    bool is_ims, logs_cascades;
    const char *const *sources; /* two data sets, or three segment types with the root first */
    const struct site_table *tables;
    size_t table_count;
    int partitions;
    enum layout_change_kind layout_change;
    int64_t layout_from; /* when every record is reformatted; or NEVER */
    bool diverts;
    bool is_mended; /* an invalid amount is now set to null, and the tables' constraint is gone */
    const struct pipeline *pipelines[2];
};
extern struct site site;

void site_draw(void);
/* As a process that starts now would read it. Its mappings are in the order of the site's tables. */
const struct pipeline *site_pipeline(void);
void site_mend(void);
/* After the last run. */
void site_forget_pipelines(void);
