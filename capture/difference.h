/* Publishes the difference of two copies of a data set or database as one unit, under that source's own origin.
 * The topic alone tells what was done before, so a run may be killed anywhere and repeated from any machine. */
#pragma once
#include "queue/message.h"
#include "queue/queue.h"

struct difference_request {
    const char *topic;
    int partitions;
    enum retention retention;
    const char *subject; /* the data set's or DBD's name */
    uint64_t from, to;   /* digests of the two copies */
    const char *label;   /* tells apart runs over equal copies; may be NULL */
    int64_t time;        /* from when the source is as the newer copy has it */
};

enum difference_verdict {
    DIFFERENCE_FOLLOWS,  /* the last one, if there is any, led to the older copy */
    DIFFERENCE_JUMPS,    /* the last one led elsewhere */
    DIFFERENCE_REPEATED, /* it is in the topic already, and nothing more may be put */
};

typedef struct difference difference;
/* Takes over from any other run for this source. What that left open is committed if it was in any partition, resumed
 * if it is this difference, and otherwise rolled back. Borrows the request. */
difference *difference_begin(queue *handle, const struct difference_request *request, enum difference_verdict *verdict,
                             struct error *err);
void difference_free(difference *run); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(difference, difference_free)

/* Equal copies must give the same changes in the same order. Only the file and offset of `position` are used. */
bool difference_put(difference *run, const struct change *change, const struct position *position, struct error *err);
/* Commits the unit, unless it is repeated, and leaves a restart point. */
bool difference_end(difference *run, struct error *err);
