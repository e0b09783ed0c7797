#include "cli/watch/lag.h"

#include <math.h>

/* How much older than capture's last word its restart point can be. */
#define RESTART_POINT_AGE (300 * SECOND)
#define NONE INT64_MAX
#define GUESSED_BYTES_PER_MESSAGE 512

json_t *report_at(const json_t *report, const char *path)
{
    size_t length = strcspn(path, ".");
    json_t *member = json_object_getn(report, path, length);
    for (path += length; *path == '.'; path += length) {
        length = strcspn(++path, ".");
        member = json_object_getn(member, path, length);
    }
    return member;
}

double report_number(const json_t *report, const char *path)
{
    return json_number_value(report_at(report, path));
}

const char *report_text(const json_t *report, const char *path)
{
    const char *text = json_string_value(report_at(report, path));
    return text != NULL ? text : "";
}

/* To the millisecond. Clocks that disagree never give a negative time. */
static json_t *json_of_duration(int64_t duration)
{
    if (duration == NONE)
        return json_null();
    return duration < MILLISECOND ? json_integer(0) : json_real(floor((double)duration / MILLISECOND) / 1000);
}

static json_t *json_of_amount(int64_t amount)
{
    return amount == NONE ? json_null() : json_integer(MAX(amount, 0));
}

static bool is_running(const struct pulse *beat, int64_t now)
{
    return !beat->finished && now - beat->at <= PULSE_OVERDUE;
}

static bool is_silent(const struct pulse *beat, int64_t now)
{
    return beat->at != 0 && !beat->finished && !is_running(beat, now);
}

/* A capture that is reading has moved on since its pulse, so its lag is not carried forward. */
static int64_t capture_delay(const struct pulse *beat, int64_t now)
{
    bool moving = is_running(beat, now) && !beat->ended && beat->hold == HOLD_NONE;
    int64_t behind = beat->behind_since == 0 ? 0 : (moving ? beat->at : now) - beat->behind_since;
    return MAX(behind, is_silent(beat, now) ? now - beat->at : 0);
}

/* A capture that is held up may have read nothing to estimate by. */
static int64_t capture_messages(const struct pulse *beat)
{
    if (beat->messages > 0 || beat->hold == HOLD_NONE)
        return beat->messages;
    return (beat->bytes + GUESSED_BYTES_PER_MESSAGE - 1) / GUESSED_BYTES_PER_MESSAGE;
}

static bool is_counted(const struct pulse *beat, int64_t now)
{
    return beat->hold != HOLD_FAULT && (beat->saw_logs || !is_silent(beat, now));
}

static const char *capture_state(const struct pulse *beat, int64_t now)
{
    if (beat->stranded)
        return "stranded";
    if (beat->at == 0)
        return "not-started";
    if (!is_running(beat, now))
        return beat->finished ? "finished" : "silent";
    return beat->hold != HOLD_NONE ? "waiting" : capture_delay(beat, now) >= SECOND ? "catching-up" : "following";
}

static json_t *capture_lag(const struct pulse *beat, int64_t now)
{
    static const char *const holds[] = {[HOLD_BATCH_JOB] = "a batch job",
                                        [HOLD_MERGE] = "another subsystem's log or the batch feed",
                                        [HOLD_FILE] = "a log file that is missing or incomplete",
                                        [HOLD_FAULT] = "a damaged log to be mended"};
    return json_pack("{sI sb so sI ss ss? so so so sI}", "messages", (json_int_t)capture_messages(beat), "counted",
                     is_counted(beat, now), "seconds", json_of_duration(capture_delay(beat, now)), "bytes",
                     (json_int_t)beat->bytes, "state", capture_state(beat, now), "waiting_for", holds[beat->hold],
                     "last_heard", json_of_time(beat->at), "silent_seconds",
                     json_of_duration(is_silent(beat, now) ? now - beat->at : 0), "published_through",
                     json_of_time(beat->log_time), "published", (json_int_t)beat->published);
}

/* A unit's age is by the log's clock, so that it is the same in a replay. */
static json_t *units_report(const struct pulse *beat)
{
    json_t *oldest = beat->open_units + beat->in_doubt_units == 0
                         ? json_null()
                         : json_pack("{so so so}", "id", json_of_text(bytes_of_text(beat->oldest_id)), "since",
                                     json_of_time(beat->oldest_began), "seconds",
                                     json_of_duration(beat->log_time - beat->oldest_began));
    return json_pack("{sI sI so}", "open", (json_int_t)beat->open_units, "in_doubt", (json_int_t)beat->in_doubt_units,
                     "oldest", oldest);
}

/* NONE stands for unknown in the first two, and for no limit in the margins. */
struct behind {
    int64_t messages, delay;
    int64_t time_left, bytes_left;
    bool lost;
    double used; /* the share of the tighter limit */
};

/* Raises `*used` to the share of `limit` that is taken. */
static int64_t margin(int64_t limit, int64_t taken, double *used)
{
    if (limit < 0)
        return NONE;
    *used = CLAMP((double)taken / (double)MAX(limit, 1), *used, 1);
    return limit - taken;
}

/* Notes change no row. They count only once a running capture's have been left unread for long, which shows an apply
 * that has stopped before any change has to wait for it. */
static struct behind partition_behind(const struct facts *seen, int partition, int64_t now)
{
    const struct partition_facts *part = &seen->partitions[partition];
    struct behind lag = {.messages = NONE, .delay = NONE, .time_left = NONE, .bytes_left = NONE};
    if (part->next_offset < 0)
        return lag;
    int64_t messages = MAX(part->held.end - part->next_offset, 0);
    int64_t age = messages > 0 && part->oldest_at != 0 ? MAX(now - part->oldest_at, 0) : 0;
    bool harmless = part->only_notes && (age <= PULSE_OVERDUE || seen->pulse.finished);
    lag.lost = part->next_offset < part->held.first || part->next_offset > part->held.end;
    lag.messages = harmless && !lag.lost ? 0 : messages;
    lag.delay = harmless && !lag.lost ? 0 : age;
    if (partition == 0 && seen->pulse.at != 0 && !is_running(&seen->pulse, now))
        age = MAX(age, now - seen->pulse.at + (seen->pulse.finished ? 0 : RESTART_POINT_AGE));
    lag.lost |= partition == 0 && seen->pulse.stranded;
    if (lag.lost) {
        lag.time_left = lag.bytes_left = 0;
        lag.used = 1;
    } else if (seen->retention.known) {
        lag.time_left = margin(seen->retention.time, age, &lag.used);
        lag.bytes_left = margin(seen->retention.bytes, messages * part->mean_bytes, &lag.used);
    }
    return lag;
}

static void add_behind(struct behind *total, struct behind part)
{
    total->messages = total->messages == NONE || part.messages == NONE ? NONE : total->messages + part.messages;
    total->delay = MAX(total->delay, part.delay);
    total->time_left = MIN(total->time_left, part.time_left);
    total->bytes_left = MIN(total->bytes_left, part.bytes_left);
    total->lost |= part.lost;
    total->used = MAX(total->used, part.used);
}

/* What the whole pipeline and each partition have alike. `books` is for the same stretch, or NULL. */
static json_t *behind_report(struct behind lag, json_t *capture, int64_t delay, const json_t *books)
{
    int64_t spilled = 0, exceptions = 0;
    const char *name;
    json_t *mapping;
    json_object_foreach (json_object_get(books, "mappings"), name, mapping) {
        if (report_at(mapping, "spill.shared_with") == NULL)
            spilled += json_integer_value(report_at(mapping, "spill.depth"));
        exceptions += json_member_integer(mapping, "open_exceptions");
    }
    int64_t messages = lag.messages == NONE ? NONE : lag.messages + json_member_integer(capture, "messages");
    return json_pack("{so so so s{so so} s{so so sb sf} so so}", "messages", json_of_amount(messages), "seconds",
                     json_of_duration(MAX(lag.delay, delay)), "capture", capture, "apply", "messages",
                     json_of_amount(lag.messages), "seconds", json_of_duration(lag.delay), "retention", "seconds",
                     json_of_duration(lag.time_left), "bytes", json_of_amount(lag.bytes_left), "lost", lag.lost, "used",
                     round(lag.used * 10000) / 10000, "spill_depth", json_of_amount(books != NULL ? spilled : NONE),
                     "open_exceptions", json_of_amount(books != NULL ? exceptions : NONE));
}

/* One capture writes every partition, and places keys evenly. */
static json_t *partition_report(const struct facts *seen, int partition, struct behind lag, int64_t now)
{
    const struct partition_facts *part = &seen->partitions[partition];
    int64_t delay = capture_delay(&seen->pulse, now);
    int64_t share = (capture_messages(&seen->pulse) + seen->partition_count - 1 - partition) / seen->partition_count;
    json_t *capture = json_pack("{sI so}", "messages", (json_int_t)share, "seconds", json_of_duration(delay));
    json_t *report = json_pack("{si}", "partition", partition);
    json_object_update_new(
        report,
        behind_report(lag, capture, delay, json_array_get(json_object_get(seen->books, "partitions"), partition)));
    json_object_update_new(json_object_get(report, "apply"),
                           json_pack("{so sI}", "next_offset",
                                     json_of_amount(part->next_offset >= 0 ? part->next_offset : NONE), "end_offset",
                                     (json_int_t)part->held.end));
    return report;
}

json_t *lag_report(const struct facts *seen)
{
    int64_t now = seen->at;
    struct behind total = {.time_left = NONE, .bytes_left = NONE};
    json_t *partitions = json_array();
    for (int i = 0; i < seen->partition_count; i++) {
        struct behind lag = partition_behind(seen, i, now);
        add_behind(&total, lag);
        json_array_append_new(partitions, partition_report(seen, i, lag, now));
    }
    json_t *report = json_pack("{ss so}", "pipeline", seen->pipeline, "time", json_of_time(now));
    json_object_update_new(
        report, behind_report(total, capture_lag(&seen->pulse, now), capture_delay(&seen->pulse, now), seen->books));
    json_object_set_new(json_object_get(report, "retention"), "known", json_boolean(seen->retention.known));
    json_object_update_new(report,
                           json_pack("{so so sb sb}", "units", units_report(&seen->pulse), "partitions", partitions,
                                     "queue_answers", seen->queue_answers, "target_answers", seen->target_answers));
    return report;
}
