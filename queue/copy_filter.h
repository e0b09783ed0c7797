/* Decides which of one partition's messages a copy takes, by their envelopes. Pure. */
#pragma once
#include "queue/message.h"

#define NO_EARLIEST INT64_MIN
#define NO_LATEST INT64_MAX

struct copy_selection {
    bool outcomes_only;    /* commit and rollback markers alone */
    bool opens_exceptions; /* with `outcomes_only`: an exception stands for the commit that it holds */
    /* Lists that end in NULL, or NULL. What any of the three names is taken, with the markers of its unit. */
    char **mappings;
    char **mapped_sources; /* those of `mappings`, where a pipeline file has told them */
    char **sources;
    int64_t from, until; /* source times; `until` is left out */
};

static inline bool selection_follows_units(const struct copy_selection *selection)
{
    return selection->mappings != NULL || selection->sources != NULL;
}

/* Starts as {.selection = ...}. */
typedef struct copy_filter {
    const struct copy_selection *selection;
    GHashTable *units; /* those still open that have had a change of a chosen source */
    struct buffer last_commit;
} copy_filter;

enum copy_verdict { COPY_TAKE, COPY_TAKE_INNER, COPY_LEAVE, COPY_FAILED };

/* On COPY_TAKE_INNER, `*inner` is the message within `value` that is to be copied in its place. */
enum copy_verdict copy_filter_judge(struct copy_filter *filter, struct bytes value, struct bytes *inner,
                                    struct error *err);
void copy_filter_clear(struct copy_filter *filter);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(copy_filter, copy_filter_clear)
