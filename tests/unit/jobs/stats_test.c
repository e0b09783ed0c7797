#include "jobs/stats/stats.h"

#include <stdio.h>

#include "jobs/stats/bookmark.h"
#include "jobs/stats/store.h"
#include "support/messages.h"
#include "support/scratch.h"

#define HOUR (3600 * SECOND)

static void silence_log(void)
{
    cr_assert_not_null(freopen(scratch_path("log"), "w", stderr));
}

TestSuite(stats, .init = silence_log, .fini = scratch_remove);

/* A story is words for messages, each with its unit's letter and its partition's digit second and third:
 *
 *   i, u, d  a change                    c, r  the log's commit or rollback     C, R  an operator's
 *   s        undoes the last change      ?     in doubt                         =     the message before, again
 *   z        a replaced writer's change  e     a new epoch                      h     a heartbeat
 *
 * The capital letters of units are another origin's. */
struct teller {
    queue_writer *writer;
    int64_t record, epoch, sequences[2][2], changes[128][2], last_change[128];
    struct buffer encoded;
};

static struct message message_for(struct teller *teller, const char *word, const char *unit)
{
    int64_t *changes = &teller->changes[(int)*unit][word[2] - '0'];
    if (strchr("iudz", *word) != NULL) {
        enum operation operation = *word == 'i' ? OPERATION_INSERT : *word == 'u' ? OPERATION_UPDATE : OPERATION_DELETE;
        struct message change = test_change(unit, ++teller->record, "key", operation);
        change.change.ordinal = *word == 'z' ? *changes + 1 : ++*changes;
        teller->last_change[(int)*unit] = teller->record;
        return change;
    }
    if (*word == 'e' || *word == 'h')
        return (struct message){.kind = *word == 'e' ? MESSAGE_EPOCH : MESSAGE_HEARTBEAT,
                                .note.order_time = 1000 + teller->record};
    static const char letters[] = {
        [OUTCOME_COMMIT] = 'c', [OUTCOME_ROLLBACK] = 'r', [OUTCOME_SAVEPOINT] = 's', [OUTCOME_IN_DOUBT] = '?', '\0'};
    struct message marker = test_marker(unit, teller->record, strchr(letters, g_ascii_tolower(*word)) - letters);
    marker.marker.changes = *changes;
    marker.marker.savepoint = teller->last_change[(int)*unit] - 1;
    return marker;
}

static void tell(struct teller *teller, const char *word)
{
    struct error err = {0};
    const char unit[] = {word[1], '\0'};
    int partition = word[2] - '0';
    if (*word != '=') {
        struct message message = message_for(teller, word, unit);
        bool is_others = g_ascii_isupper(*unit), is_operators = g_ascii_isupper(*word);
        int64_t *sequence = &teller->sequences[is_others][partition];
        teller->epoch += *word == 'e';
        message.origin = bytes_of_text(is_operators ? ORIGIN_OPERATOR : is_others ? "diff" : ORIGIN_CAPTURE);
        message.epoch = teller->epoch - (*word == 'z');
        message.sequence = is_operators || *word == 'e' ? NO_SEQUENCE : *word == 'z' ? *sequence + 1 : ++*sequence;
        teller->encoded.length = 0;
        message_encode(&message, &teller->encoded);
    }
    assert_ok(
        queue_write(teller->writer, partition, &(struct queue_record){.value = buffer_bytes(&teller->encoded)}, &err) &&
            queue_flush(teller->writer, &err),
        err);
}

static void count(const struct queue_settings *topics, const char *topic, const char *file)
{
    struct error err = {0};
    struct job_settings jobs = {(char *)scratch_path("jobs"), (char *)scratch_path("jobs"), 1 << 20, false};
    struct stats_settings settings = {
        (char *)scratch_path(file), (char *)scratch_path("report.html"), "UTC", {9, 9, 9, 9}};
    assert_ok(stats_run(&(struct stats_request){"bank", topics, topic, "none", NULL, 0, &jobs, &settings}, &err), err);
}

static bool count_carried(void *carried, struct sorted_record event, struct error *err)
{
    (void)event, (void)err;
    ++*(int *)carried;
    return true;
}

struct story {
    const char *why, *words;
    const char *counts; /* inserts, updates, deletes, commits, rollbacks, largest unit; open units, carried events */
};

static void assert_counts(const struct story *story, const char *file)
{
    struct error err = {0};
    int carried = 0;
    g_autoptr(stats_store) store = store_open(scratch_path(file), false, &err);
    g_autoptr(json_t) rows = store != NULL ? store_rows(store, VIEW_MONTH, 9, &err) : NULL;
    assert_ok(rows != NULL && store_visit_carried(store, count_carried, &carried, &err), err);
    g_autoptr(GString) found = g_string_new(NULL);
    static const char *const members[] = {"inserts", "updates", "deletes", "commits", "rollbacks", "largest_uow"};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        g_string_append_printf(found, "%d ", (int)json_member_integer(json_array_get(rows, 0), members[i]));
    g_string_append_printf(found, "; %d %d", (int)json_member_integer(store_state(store), "open_units"), carried);
    cr_assert_str_eq(found->str, story->counts, "%s, in %s: %s", story->why, file, found->str);
}

/* Counts it once after each message and, apart from that, once at the end. */
static void assert_story(const struct story *story, size_t number)
{
    struct error err = {0};
    struct queue_settings topics = {QUEUE_LOCAL, (char *)scratch_path("queue.db"), NULL};
    g_autofree char *topic = g_strdup_printf("stepwise-%zu", number), *at_once = g_strdup_printf("at-once-%zu", number);
    g_auto(GStrv) words = g_strsplit(story->words, " ", -1);
    int partitions = strchr(story->words, '1') != NULL ? 2 : 1;
    g_autoptr(queue) handle = queue_open(&topics, (struct queue_use){.writes = true}, &err);
    assert_ok(handle != NULL && queue_ensure_topic(handle, topic, partitions, RETAIN_FOREVER, &err), err);
    g_autoptr(queue_writer) writer = queue_writer_open(handle, topic, partitions, &err);
    struct teller teller = {.writer = writer};
    for (char **word = words; *word != NULL; word++) {
        tell(&teller, *word);
        count(&topics, topic, topic);
    }
    buffer_free(&teller.encoded);
    count(&topics, topic, at_once);
    assert_counts(story, topic);
    assert_counts(story, at_once);
}

Test(stats, counts_the_same_wherever_its_runs_fall)
{
    static const struct story stories[] = {
        {"units interleave", "ia0 ub0 da0 ic0 ca0 rb0", "1 0 1 1 1 2 ; 1 1"},
        {"a savepoint undoes", "ia0 ua0 sa0 da0 ca0", "1 0 1 1 0 2 ; 0 0"},
        {"repeats and a replaced writer", "ia0 =a0 ea0 za0 ca0 =a0", "1 0 0 1 0 1 ; 0 0"},
        {"an operator commits, twice", "ia0 ?a0 Ca0 Ca0", "1 0 0 1 0 1 ; 0 0"},
        {"an operator rolls back", "ia0 ?a0 Ra0 Ca0", "0 0 0 0 1 0 ; 0 0"},
        {"the log goes on after an operator's commit", "ia0 Ca0 sa0 ua0 ca0", "1 1 0 1 0 2 ; 0 0"},
        {"the log overrules an operator's rollback", "ia0 ua0 Ra0 sa0 ca0", "1 0 0 1 1 1 ; 0 0"},
        {"the log cannot take a commit back", "ia0 Ca0 ra0", "1 0 0 1 0 1 ; 0 0"},
        {"both roll back", "ia0 Ra0 ua0 ra0", "0 0 0 0 1 0 ; 0 0"},
        {"an operator speaks too late", "ia0 ra0 Ca0", "0 0 0 0 1 0 ; 0 0"},
        {"another origin", "iA0 ia0 cA0 ca0", "2 0 0 2 0 1 ; 0 0"},
        {"one partition lags", "ia0 ca0 ha1 ua1 ca1", "1 1 0 1 0 2 ; 0 1"},
        {"a restart's heartbeat comes early", "ia0 ca0 ib0 cb0 ha1 ua1 ca1", "2 1 0 2 0 2 ; 0 2"},
        {"both have passed it", "ha1 ia0 ca0 ib0 cb0 ha1", "2 0 0 2 0 1 ; 0 1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stories); i++)
        assert_story(&stories[i], i);
}

static enum stream_verdict admit(struct bookmark *mark, int64_t epoch, int64_t sequence)
{
    struct error err = {0};
    g_auto(buffer) encoded = {0};
    struct message message = test_change("a", 1, "key", OPERATION_INSERT);
    message.epoch = epoch;
    message.sequence = sequence;
    message_encode(&message, &encoded);
    return bookmark_admit(mark, mark->cursor.next_offset, buffer_bytes(&encoded), &message, &err);
}

Test(stats, forgives_only_the_gap_that_retention_made)
{
    g_auto(bookmark) mark = bookmark_from_json(NULL);
    cr_assert_eq(admit(&mark, 1, 1), STREAM_ACCEPT);
    cr_assert_eq(admit(&mark, 1, 50), STREAM_FAILED);
    bookmark_skip_to(&mark, 50);
    g_autoptr(json_t) saved = bookmark_to_json(&mark);
    g_auto(bookmark) later = bookmark_from_json(saved);
    cr_assert_eq(admit(&later, 1, 1), STREAM_SKIP);
    cr_assert_eq(admit(&later, 1, 50), STREAM_ACCEPT);
    cr_assert_eq(admit(&later, 2, 48), STREAM_ACCEPT);
    cr_assert_eq(admit(&later, 1, 51), STREAM_SKIP);
    cr_assert_eq(admit(&later, 2, 60), STREAM_FAILED);
}

Test(stats, places_a_time_in_its_zones_hour_day_week_and_month)
{
    static const struct {
        const char *zone, *time, *hour, *week, *month;
    } cases[] = {
        {"UTC", "2027-01-03T23:59:59.999999Z", "2027-01-03T23:00+00:00", "2026-W53", "2027-01"},
        {"+05:30", "2026-02-28T18:45:00Z", "2026-03-01T00:00+05:30", "2026-W09", "2026-03"},
        {"EST5EDT,M3.2.0,M11.1.0", "2026-11-01T05:30:00Z", "2026-11-01T01:00-04:00", "2026-W44", "2026-11"},
        {"EST5EDT,M3.2.0,M11.1.0", "2026-11-01T06:30:00Z", "2026-11-01T01:00-05:00", "2026-W44", "2026-11"},
        {"UTC", "1969-12-31T23:59:59.5Z", "1969-12-31T23:00+00:00", "1970-W01", "1969-12"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err = {0};
        int64_t time = 0;
        g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(cases[i].zone);
        assert_ok(time_parse(cases[i].time, &time, &err), err);
        int64_t hour = calendar_hour(zone, time);
        struct slot day = calendar_slot(zone, CYCLE_DAY, hour), week = calendar_slot(zone, CYCLE_WEEK, hour);
        struct slot month = calendar_slot(zone, CYCLE_MONTH, hour);
        cr_assert(time - hour >= 0 && time - hour < HOUR);
        cr_assert_str_eq(day.period, cases[i].hour);
        cr_assert(g_str_has_prefix(cases[i].hour, day.cycle) && strcmp(day.cycle, month.period) == 0);
        cr_assert_str_eq(week.cycle, cases[i].week);
        cr_assert_str_eq(month.cycle, cases[i].month);
    }
}
