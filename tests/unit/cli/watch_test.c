#include <criterion/criterion.h>

#include "cli/watch/health.h"
#include "cli/watch/history.h"

#define NOW (INT64_C(1800000000) * SECOND)
#define AGO(seconds) (NOW - (seconds)*SECOND)
#define HOUR (3600 * SECOND)

static json_t *report_of(struct pulse beat, struct partition_facts part)
{
    return lag_report(&(struct facts){.pipeline = "bank",
                                      .at = NOW,
                                      .queue_answers = true,
                                      .pulse = beat,
                                      .retention = {true, HOUR, 1000},
                                      .partitions = &part,
                                      .partition_count = 1});
}

Test(watch, capture_is_behind_only_when_work_waits_or_it_is_silent)
{
    static const struct {
        struct pulse beat;
        const char *state;
        double seconds;
    } cases[] = {
        {{.at = AGO(4)}, "following", 0},
        {{.at = AGO(-30)}, "following", 0},
        {{.at = AGO(3), .behind_since = AGO(3)}, "following", 0},
        {{.at = AGO(3), .behind_since = AGO(10)}, "catching-up", 7},
        {{.at = AGO(3), .behind_since = AGO(10), .hold = HOLD_BATCH_JOB}, "waiting", 10},
        {{.at = AGO(6)}, "silent", 6},
        {{.at = AGO(6), .behind_since = AGO(10)}, "silent", 10},
        {{.at = AGO(900), .finished = true}, "finished", 0},
        {{.at = AGO(900), .finished = true, .behind_since = AGO(20)}, "finished", 20},
        {{0}, "not-started", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) report = report_of(cases[i].beat, (struct partition_facts){0});
        cr_assert_str_eq(report_text(report, "capture.state"), cases[i].state, "case %zu", i);
        cr_assert_eq(report_number(report, "seconds"), cases[i].seconds, "case %zu", i);
    }
}

Test(watch, the_margin_is_that_of_the_oldest_message_that_is_needed)
{
    static const struct {
        const char *why;
        struct pulse beat;
        struct partition_facts part;
        double seconds, bytes, used;
    } cases[] = {
        {"nothing waits", {.at = NOW}, {9, {5, 9}, 0, 0, true}, 3600, 1000, 0},
        {"time is tighter", {.at = NOW}, {7, {5, 9}, AGO(2700), 100, false}, 900, 800, 0.75},
        {"size is tighter", {.at = NOW}, {7, {5, 9}, AGO(36), 250, false}, 3564, 500, 0.5},
        {"overdue for removal", {.at = NOW}, {7, {5, 9}, AGO(4000), 600, false}, 0, 0, 1},
        {"capture's restart point", {.at = AGO(1500)}, {9, {5, 9}, 0, 0, true}, 1800, 1000, 0.5},
        {"removed", {.at = NOW}, {4, {5, 9}, AGO(1), 1, true}, 0, 0, 1},
        {"the topic was made anew", {.at = NOW}, {10, {0, 9}, 0, 0, true}, 0, 0, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) report = report_of(cases[i].beat, cases[i].part);
        cr_assert_eq(report_number(report, "retention.seconds"), cases[i].seconds, "%s", cases[i].why);
        cr_assert_eq(report_number(report, "retention.bytes"), cases[i].bytes, "%s", cases[i].why);
        cr_assert_eq(report_number(report, "retention.used"), cases[i].used, "%s", cases[i].why);
    }
}

Test(watch, only_a_capture_that_is_wedged_beside_a_sound_queue_fails_liveness)
{
    g_autoptr(json_t) silent = report_of((struct pulse){.at = AGO(601)}, (struct partition_facts){0});
    g_autoptr(json_t) slow = report_of((struct pulse){.at = AGO(599)}, (struct partition_facts){0});
    const struct duties capture = {.captures = true}, apply = {.applies = true};
    cr_assert_not_null(health_unwell(&capture, silent, HOUR));
    cr_assert_null(health_unwell(&capture, silent, SECOND));
    cr_assert_null(health_unwell(&capture, slow, HOUR));
    cr_assert_null(health_unwell(&apply, silent, HOUR));
}

Test(watch, the_history_is_bounded_and_a_restart_is_no_negative_rate)
{
    struct history past = {0};
    for (int64_t second = 0; second < 5000; second += 2) {
        int64_t at = NOW + second * SECOND;
        history_add(&past, &(struct facts){.at = at, .pulse = {.at = at, .published = (second % 1000 + 2) * 50}}, NULL);
        const struct moment *last = &g_array_index(past.moments, struct moment, past.moments->len - 1);
        cr_assert_eq(last->values[TRACE_PUBLISHED], second == 0 ? 0 : 50);
    }
    cr_assert_eq(past.moments->len, 901);
    history_clear(&past);
}
