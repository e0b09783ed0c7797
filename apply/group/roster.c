#include "apply/group/roster.h"

#include <glib.h>

void roster_assign(struct roster *roster, const bool *assigned)
{
    roster->settled = true;
    for (int i = 0; !roster->finishing && i < roster->count; i++)
        roster->seats[i] = (struct seat){.assigned = assigned[i], .held = assigned[i]};
}

void roster_adopt(struct roster *roster, int partition)
{
    roster->seats[partition].held = true;
}

void roster_lose(struct roster *roster, int partition, bool caught_up, int64_t now)
{
    struct seat *seat = &roster->seats[partition];
    seat->held = false;
    seat->pause = caught_up ? FIRST_PAUSE : CLAMP(2 * seat->pause, FIRST_PAUSE, LONGEST_PAUSE);
    seat->retake_at = now + seat->pause;
}

bool roster_claims(const struct roster *roster, int partition)
{
    return roster->finishing || (roster->settled && roster->seats[partition].assigned);
}

bool roster_wants(struct roster *roster, int partition, int64_t now)
{
    struct seat *seat = &roster->seats[partition];
    seat->held |= roster_claims(roster, partition) && now >= seat->retake_at;
    return seat->held && !seat->finished;
}

bool roster_is_finished(const struct roster *roster)
{
    for (int i = 0; i < roster->count; i++) {
        if (!roster->seats[i].finished)
            return false;
    }
    return true;
}
