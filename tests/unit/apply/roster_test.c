#include <criterion/criterion.h>

#include "apply/group/membership.h"
#include "apply/group/roster.h"
#include "queue/kafka/group_members.h"

Test(roster, takes_back_only_what_is_assigned_to_it_and_only_after_a_pause)
{
    struct roster roster = {.count = 2, .seats = (struct seat[2]){{0}}};
    roster_adopt(&roster, 1);
    cr_assert(!roster_wants(&roster, 0, 0) && roster_wants(&roster, 1, 0));
    roster_assign(&roster, (bool[]){true, false});
    cr_assert(roster_wants(&roster, 0, 0) && !roster_wants(&roster, 1, 0), "an assignment ends an adoption");

    roster_adopt(&roster, 1);
    for (int i = 0; i < 2; i++)
        roster_lose(&roster, i, true, 0);
    cr_assert(!roster_wants(&roster, 0, FIRST_PAUSE - 1));
    cr_assert(roster_wants(&roster, 0, FIRST_PAUSE) && !roster_wants(&roster, 1, LONGEST_PAUSE));
}

Test(roster, runs_on_through_a_rebalance_but_takes_nothing_back_in_one)
{
    struct roster roster = {.count = 1, .seats = (struct seat[1]){{0}}};
    roster_assign(&roster, (bool[]){true});
    roster.settled = false;
    cr_assert(roster_wants(&roster, 0, 0));
    roster_lose(&roster, 0, true, 0);
    cr_assert(!roster_wants(&roster, 0, LONGEST_PAUSE));
}

Test(roster, waits_longer_each_time_it_is_replaced_before_catching_up)
{
    struct roster roster = {.count = 1, .seats = (struct seat[1]){{0}}, .finishing = true};
    for (int64_t pause = FIRST_PAUSE; pause <= 2 * LONGEST_PAUSE; pause *= 2) {
        roster_lose(&roster, 0, false, 0);
        cr_assert(!roster_wants(&roster, 0, MIN(pause, LONGEST_PAUSE) - 1));
        cr_assert(roster_wants(&roster, 0, MIN(pause, LONGEST_PAUSE)));
    }
    roster_lose(&roster, 0, true, 0);
    cr_assert(roster_wants(&roster, 0, FIRST_PAUSE));
}

Test(roster, a_tag_tells_targets_apart_but_not_ways_to_log_in)
{
    static const struct {
        const char *url;
        bool same;
    } cases[] = {
        {"postgresql://apply:secret@db/bank", true},
        {"postgres://db/bank?sslmode=require&password=x", true},
        {"postgresql://db/copy", false},
        {"postgresql://db:5433/bank", false},
        {"postgresql://db/bank?host=other", false},
        {"postgresql://", false},
    };
    g_autofree char *plain =
        target_tag(&(struct target_settings){.kind = TARGET_POSTGRESQL, .address = "postgresql://db/bank"});
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *tag =
            target_tag(&(struct target_settings){.kind = TARGET_POSTGRESQL, .address = (char *)cases[i].url});
        cr_assert_eq(strcmp(tag, plain) == 0, cases[i].same, "%s", cases[i].url);
    }
}

Test(roster, a_census_leaves_out_only_the_dead_of_this_host)
{
    g_autofree char *earlier_self = member_client_id("iron/wake", "bbbb");
    g_autofree char *dead = g_strdup_printf("ironwake/bbbb/%s/%d", g_get_host_name(), INT32_MAX);
    const char *const members[] = {earlier_self, dead, "ironwake/bbbb/else.where/7", "ironwake/cccc/else.where/7",
                                   "console-consumer"};
    struct census census = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        census_add(&census, members[i], "bbbb");
    cr_assert(census.colleagues == 1 && census.strangers == 2 && census.senior_strangers == 1);
}
