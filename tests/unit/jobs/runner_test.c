#include "jobs/runner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/runner/progress.h"
#include "support/scratch.h"

/* A job of three phases, each of which adds its digit to the one before's file and to the state. */
static struct {
    struct job_settings settings;
    struct job_plan plan;
    const char *inputs[2];
    char ran[8], id[48], result[8];
    int fails_in;
    bool first_holds;
    void (*meanwhile)(void); /* called in the second phase */
    struct error err;
} trial;

static bool run_step(job *current, int number, struct error *err)
{
    char name[] = {(char)('0' + number), '\0'}, earlier[] = {(char)('0' + number - 1), '\0'};
    g_autofree char *before = NULL;
    g_strlcat(trial.ran, name, sizeof trial.ran);
    g_strlcpy(trial.id, job_id(current), sizeof trial.id);
    cr_assert(number == 1 || g_file_get_contents(job_file(current, earlier).path, &before, NULL, NULL));
    g_autofree char *text = g_strconcat(before != NULL ? before : "", name, NULL);
    const char *path = job_new_file(current, name).path;
    cr_assert_neq(access(path, F_OK), 0);
    cr_assert(g_file_set_contents(path, text, -1, NULL));
    g_strlcpy(trial.result, text, sizeof trial.result);
    json_object_set_new(job_state(current), "sum",
                        json_integer(json_member_integer(job_state(current), "sum") + number));
    if (number == 2 && trial.meanwhile != NULL)
        trial.meanwhile();
    return job_progress(current, 1, 1, err) && (number != trial.fails_in || error_set(err, ERROR_DATA, "on purpose"));
}

#define STEP(number)                                                                                                   \
    static bool step_##number(job *current, void *context, struct error *err)                                          \
    {                                                                                                                  \
        (void)context;                                                                                                 \
        return run_step(current, number, err);                                                                         \
    }
STEP(1)
STEP(2)
STEP(3)

static bool first_holds(job *current, void *context)
{
    (void)context;
    return trial.first_holds && json_member_integer(job_state(current), "sum") == 1;
}

static void set_up(void)
{
    static const struct phase phases[] = {{"one", step_1, first_holds}, {"two", step_2, NULL}, {"three", step_3, NULL}};
    char *home = (char *)scratch_path("home");
    trial.settings = (struct job_settings){home, home, 1 << 20, true};
    trial.inputs[0] = scratch_path("input");
    trial.plan = (struct job_plan){"bank", "load", "a/../b", trial.inputs, .phases = phases, .phase_count = 3};
    trial.first_holds = true;
    cr_assert(g_file_set_contents(trial.inputs[0], "old", -1, NULL));
    cr_assert_not_null(freopen(scratch_path("log"), "w", stderr));
}

TestSuite(runner, .init = set_up, .fini = scratch_remove);

/* Returns the digits of the phases that ran. With `fails_in` 0 it must succeed, with the right result. */
static const char *attempt(int fails_in)
{
    trial.ran[0] = '\0';
    trial.fails_in = fails_in;
    g_autoptr(json_t) state = job_run(&trial.settings, &trial.plan, &trial.err);
    assert_ok((state != NULL) == (fails_in == 0), trial.err);
    cr_assert(state == NULL || (json_member_integer(state, "sum") == 6 && strcmp(trial.result, "123") == 0));
    return trial.ran;
}

static void assert_logged(const char *text)
{
    g_autofree char *log = NULL;
    fflush(stderr);
    cr_assert(g_file_get_contents(scratch_path("log"), &log, NULL, NULL));
    cr_assert_not_null(strstr(log, text), "%s", log);
}

static bool is_empty(const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(scratch_path(folder), 0, NULL);
    return listing != NULL && g_dir_read_name(listing) == NULL;
}

static json_t *listed(void)
{
    struct error err = {0};
    json_t *list = jobs_list(&trial.settings, "bank", &err);
    assert_ok(list != NULL, err);
    return list;
}

#define JOB_FOLDER "/bank+load+a%2F..%2Fb"

Test(runner, resumes_at_the_phase_that_failed_with_the_same_id_and_the_state_before_it)
{
    cr_assert_str_eq(attempt(1), "1");
    g_autofree char *id = g_strdup(trial.id);
    cr_assert_str_eq(attempt(2), "12");
    cr_assert_eq(trial.err.kind, ERROR_DATA);
    cr_assert_str_eq(attempt(3), "23");
    cr_assert_str_eq(attempt(0), "3");
    cr_assert_str_eq(trial.id, id);
    assert_logged("skipping phase 2 of 3, two");
    cr_assert(is_empty("home"));
    cr_assert_str_eq(attempt(0), "123");
    cr_assert_str_neq(trial.id, id);
}

Test(runner, starts_over_when_an_input_changes_though_its_size_and_time_do_not)
{
    struct stat before;
    attempt(3);
    g_autofree char *id = g_strdup(trial.id);
    cr_assert_eq(stat(trial.inputs[0], &before), 0);
    g_usleep(20 * MILLISECOND);
    cr_assert(g_file_set_contents(trial.inputs[0], "new", -1, NULL));
    cr_assert_eq(utimensat(AT_FDCWD, trial.inputs[0], (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    cr_assert_str_eq(attempt(0), "123");
    cr_assert_str_neq(trial.id, id);
    assert_logged("input\" has changed");
}

Test(runner, starts_over_when_a_setting_comes_changes_or_goes)
{
    g_autoptr(json_t) settings = json_pack("{si}", "--as-of", 1);
    attempt(3);
    trial.plan.settings = settings;
    cr_assert_str_eq(attempt(3), "123");
    cr_assert_str_eq(attempt(3), "3");
    json_object_set_new(settings, "--as-of", json_integer(2));
    cr_assert_str_eq(attempt(3), "123");
    trial.plan.settings = NULL;
    cr_assert_str_eq(attempt(0), "123");
    assert_logged("because \"--as-of\" has changed");
}

Test(runner, never_resumes_on_an_input_that_cannot_be_read_again)
{
    trial.inputs[0] = "/dev/null";
    attempt(3);
    cr_assert_str_eq(attempt(0), "123");
}

static void append_to_input(void)
{
    cr_assert(g_file_set_contents(trial.inputs[0], "old and more", -1, NULL));
}

Test(runner, fails_before_the_last_phase_if_an_input_changes_meanwhile)
{
    trial.meanwhile = append_to_input;
    cr_assert_str_eq(attempt(-1), "12");
    cr_assert_not_null(strstr(trial.err.cause, "has changed while the job ran"));
}

Test(runner, goes_back_to_the_phase_whose_file_or_result_is_gone)
{
    attempt(3);
    g_autofree char *id = g_strdup(trial.id);
    cr_assert_eq(truncate(scratch_path("home" JOB_FOLDER "/2"), 1), 0);
    cr_assert_str_eq(attempt(3), "23");
    trial.first_holds = false;
    cr_assert_str_eq(attempt(0), "123");
    cr_assert_str_eq(trial.id, id);
}

Test(runner, starts_over_on_a_damaged_checkpoint)
{
    attempt(3);
    cr_assert_eq(truncate(scratch_path("home" JOB_FOLDER "/checkpoint.json"), 40), 0);
    cr_assert_str_eq(attempt(0), "123");
    assert_logged("checkpoint is damaged");
}

Test(runner, follows_a_job_from_folder_to_folder_and_cleans_them_all)
{
    trial.settings.work_dir = (char *)scratch_path("first");
    attempt(2);
    trial.settings.work_dir = (char *)scratch_path("second");
    trial.settings.memory *= 2;
    cr_assert_str_eq(attempt(3), "23");
    trial.settings.work_dir = trial.settings.home;
    cr_assert_str_eq(attempt(0), "3");
    cr_assert(is_empty("home") && is_empty("first") && is_empty("second"));
}

Test(runner, does_not_revive_a_job_that_ended_where_no_link_led_to_its_other_folder)
{
    attempt(2);
    trial.settings.work_dir = (char *)scratch_path("other");
    attempt(3);
    cr_assert_eq(rename(scratch_path("other"), scratch_path("hidden")), 0);
    trial.settings.work_dir = trial.settings.home;
    cr_assert_str_eq(attempt(0), "23");
    cr_assert_eq(rename(scratch_path("hidden"), scratch_path("other")), 0);
    trial.settings.work_dir = (char *)scratch_path("other");
    cr_assert_str_eq(attempt(0), "123");
}

Test(runner, works_elsewhere_when_home_cannot_be_made)
{
    trial.settings.home = (char *)scratch_path("input/home");
    trial.settings.work_dir = (char *)scratch_path("other");
    attempt(2);
    g_autoptr(json_t) list = listed();
    cr_assert_eq(json_array_size(list), 1);
    cr_assert_str_eq(attempt(0), "23");
}

Test(runner, keeps_nothing_with_restart_off)
{
    attempt(3);
    trial.settings.restart = false;
    cr_assert_str_eq(attempt(3), "123");
    cr_assert(is_empty("home"));
    cr_assert_str_eq(attempt(0), "123");
}

static void try_to_get_in(void)
{
    struct error err = {0};
    struct job_settings elsewhere = trial.settings;
    elsewhere.work_dir = (char *)scratch_path("other");
    cr_assert_null(job_run(&elsewhere, &trial.plan, &err));
    cr_assert_not_null(strstr(err.cause, "already running"), "%s", err.cause);
    cr_assert_null(jobs_abandon(&trial.settings, "bank", trial.id, &err));
    g_autoptr(json_t) list = listed();
    cr_assert_str_eq(json_member_text(json_array_get(list, 0), "state"), "running");
}

Test(runner, lets_nobody_else_at_a_job_that_is_running)
{
    trial.meanwhile = try_to_get_in;
    cr_assert_str_eq(attempt(0), "123");
}

static void terminate(void)
{
    raise(SIGTERM);
}

Test(runner, stops_on_sigterm_and_can_be_abandoned)
{
    trial.meanwhile = terminate;
    cr_assert_str_eq(attempt(-1), "12");
    g_autoptr(json_t) list = listed();
    cr_assert_str_eq(json_member_text(json_array_get(list, 0), "phase"), "two");
    cr_assert_str_eq(json_member_text(json_array_get(list, 0), "failure"), "stopped on request");
    cr_assert_null(jobs_abandon(&trial.settings, "ban", trial.id, &trial.err));
    g_autoptr(json_t) abandoned = jobs_abandon(&trial.settings, "bank", trial.id, &trial.err);
    assert_ok(abandoned != NULL, trial.err);
    cr_assert(is_empty("home"));
}

Test(runner, estimates_the_time_left)
{
    cr_assert_str_eq(progress_describe(25, 100, 10 * SECOND).text, "25%, about 30 s left");
    cr_assert_str_eq(progress_describe(1, 100, 10 * SECOND).text, "1%, about 16 min left");
    cr_assert_str_eq(progress_describe(1, 4, 3000 * SECOND).text, "25%, about 2.5 h left");
    cr_assert_str_eq(progress_describe(7, 0, SECOND).text, "7 so far");
}
