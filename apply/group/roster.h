/* Which partitions a replica should be running. The group says who ought to run each, and the target's fence who
 * does; a wrong decision here costs time, and never a row. Pure: time arrives as a value. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

#define FIRST_PAUSE (2 * SECOND)
#define LONGEST_PAUSE (64 * SECOND)

struct seat {
    bool assigned; /* by the group's last assignment */
    bool held;     /* an engine is wanted, until another takes the partition or an assignment says otherwise */
    bool finished;
    int64_t retake_at, pause; /* after another has taken it */
};

struct roster {
    int count;
    struct seat *seats;
    bool settled;   /* the last assignment stands */
    bool finishing; /* every partition is to be applied to its end, whoever it is assigned to */
};

void roster_assign(struct roster *roster, const bool *assigned);
/* Nobody else seems to be applying it. */
void roster_adopt(struct roster *roster, int partition);
/* Another engine has taken it. Two that keep taking it from each other before they have `caught_up` wait ever longer,
 * so that one of them gets through. */
void roster_lose(struct roster *roster, int partition, bool caught_up, int64_t now);

bool roster_wants(struct roster *roster, int partition, int64_t now);
/* Whether it has a right to the partition, though it may be waiting to take it back. */
bool roster_claims(const struct roster *roster, int partition);
bool roster_is_finished(const struct roster *roster);
