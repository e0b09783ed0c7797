#include "cli/watch/metrics.h"

#include <math.h>

#include "apply/spill/spill.h"
#include "cli/watch/lag.h"

struct metric {
    const char *name, *path, *help;
};

static const struct metric capture_metrics[] = {
    {"capture_lag_seconds", "capture.seconds", "How long the oldest log that is not published has waited."},
    {"capture_lag_messages", "capture.messages", "An estimate of the messages in that log."},
    {"capture_lag_bytes", "capture.bytes", "The size of that log."},
    {"capture_changes_total", "capture.published", "Changes that this capture has published."},
    {"open_units", "units.open", "Units of work that have changes and no outcome yet."},
    {"in_doubt_units", "units.in_doubt", "Units of work whose outcome the log will never give."},
    {"oldest_open_unit_seconds", "units.oldest.seconds", "The age of the oldest of either, by the log's clock."},
};

static const struct metric apply_metrics[] = {
    {"apply_lag_messages", "apply.messages", "Messages in the partition that the target has not committed."},
    {"apply_lag_seconds", "apply.seconds", "How long the oldest of them has waited."},
};

static const struct metric margin_metrics[] = {
    {"retention_margin_seconds", "retention.seconds", "Time until retention may remove a message that is needed."},
    {"retention_margin_bytes", "retention.bytes", "Room until it may; a low estimate."},
    {"retention_used_ratio", "retention.used", "The share of the tighter limit that is used up; 1 after a loss."},
};

static const struct metric mapping_metrics[] = {
    {"open_exceptions", "open_exceptions", "Diverted changes that are not yet recycled, superseded or dismissed."},
    {"conflicts_total", "conflicts", "Conflicts, under any policy."},
    {"mapping_needs_load", "needs_load", "1 if the table is known to lack changes."},
    {"spill_depth", "spill.depth", "Changes in the mapping's spill."},
    {"spill_age_seconds", "spill.age_seconds", "How long the oldest of them has been there."},
};

struct writing {
    GString *text;
    const char *pipeline, *name;
    const struct duties *own;
    const json_t *report, *books;
};

static void begin(struct writing *out, const char *name, const char *help)
{
    out->name = name;
    g_string_append_printf(out->text, "# HELP ironwake_%s %s\n# TYPE ironwake_%s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void put_label(GString *text, const char *name, const char *value)
{
    g_string_append_printf(text, "%s=\"", name);
    for (; *value != '\0'; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            g_string_append_c(text, '\\');
        g_string_append_c(text, *value == '\n' ? 'n' : *value);
    }
    g_string_append_c(text, '"');
}

/* `partition` is -1 for none. Pairs of a label and its value follow. */
G_GNUC_NULL_TERMINATED static void put(const struct writing *out, double value, int partition, ...)
{
    g_string_append_printf(out->text, "ironwake_%s{", out->name);
    put_label(out->text, "pipeline", out->pipeline);
    if (partition >= 0)
        g_string_append_printf(out->text, ",partition=\"%d\"", partition);
    va_list labels;
    va_start(labels, partition);
    for (const char *name; (name = va_arg(labels, const char *)) != NULL;)
        put_label(g_string_append_c(out->text, ','), name, va_arg(labels, const char *));
    va_end(labels);
    if (isinf(value))
        g_string_append(out->text, "} +Inf\n");
    else
        g_string_append_printf(out->text, "} %.15g\n", value);
}

static void put_single(struct writing *out, const char *name, const char *help, double value)
{
    begin(out, name, help);
    put(out, value, -1, NULL);
}

static void put_process(struct writing *out)
{
    begin(out, "info", "Always 1.");
    put(out, 1, -1, "command", duties_name(out->own), "version", IRONWAKE_VERSION, NULL);
    put_single(out, "ready", "1 if /readyz says so.", health_unready(out->own, out->report) == NULL);
    put_single(out, "pipeline_partitions", "The pipeline's partitions.", out->own->partitions);
    if (out->report == NULL)
        return;
    put_single(out, "queue_up", "1 if the queue answers.", json_is_true(report_at(out->report, "queue_answers")));
    put_single(out, "capture_silence_seconds", "The time since capture's last heartbeat, once one is overdue.",
               report_number(out->report, "capture.silent_seconds"));
    if (out->own->applies)
        put_single(out, "target_up", "1 if the target answers.",
                   json_is_true(report_at(out->report, "target_answers")));
}

static void put_capture(struct writing *out)
{
    for (const struct metric *each = capture_metrics; each < capture_metrics + G_N_ELEMENTS(capture_metrics); each++)
        put_single(out, each->name, each->help, report_number(out->report, each->path));
    put_single(out, "capture_waiting", "1 while a batch job, another log or a missing file holds capture up.",
               json_is_string(report_at(out->report, "capture.waiting_for")));
    int64_t reached = 0;
    if (time_parse(report_text(out->report, "capture.published_through"), &reached, &(struct error){0}))
        put_single(out, "capture_log_timestamp_seconds", "The time in the logs that capture has reached.",
                   (double)reached / SECOND);
}

/* NULL where apply's place in the partition is not known. */
static const json_t *lag_of(const struct writing *out, int partition)
{
    const json_t *part = json_array_get(json_object_get(out->report, "partitions"), partition);
    return json_is_number(json_object_get(part, "messages")) ? part : NULL;
}

/* A margin matters most while apply is down, so capture gives it too. */
static void put_margins(struct writing *out)
{
    for (const struct metric *each = margin_metrics; each < margin_metrics + G_N_ELEMENTS(margin_metrics); each++) {
        begin(out, each->name, each->help);
        for (int i = 0; i < out->own->partitions; i++) {
            const json_t *margin = report_at(lag_of(out, i), each->path);
            bool known = json_is_true(report_at(out->report, "retention.known")) ||
                         json_is_true(report_at(lag_of(out, i), "retention.lost"));
            if (known && margin != NULL && (out->own->captures || duties_serve(out->own, i)))
                put(out, json_is_null(margin) ? INFINITY : json_number_value(margin), i, NULL);
        }
    }
}

static void put_partitions(struct writing *out)
{
    begin(out, "apply_serving", "1 if this replica serves the partition.");
    for (int i = 0; i < out->own->partitions; i++)
        put(out, duties_serve(out->own, i), i, NULL);
    for (const struct metric *each = apply_metrics; each < apply_metrics + G_N_ELEMENTS(apply_metrics); each++) {
        begin(out, each->name, each->help);
        for (int i = 0; i < out->own->partitions; i++) {
            if (duties_serve(out->own, i) && lag_of(out, i) != NULL)
                put(out, report_number(lag_of(out, i), each->path), i, NULL);
        }
    }
}

struct share {
    int partition;
    const char *mapping;
    const json_t *tally;
};

static void put_shares(struct writing *out, const struct metric *about,
                       void (*put_share)(const struct writing *out, struct share share, const char *path))
{
    begin(out, about->name, about->help);
    for (struct share share = {0}; share.partition < out->own->partitions; share.partition++) {
        const json_t *part = json_array_get(json_object_get(out->books, "partitions"), share.partition);
        json_t *mappings = duties_serve(out->own, share.partition) ? json_object_get(part, "mappings") : NULL;
        json_object_foreach (mappings, share.mapping, share.tally)
            put_share(out, share, about->path);
    }
}

/* An IMS family's one spill counts under its leader. */
static void put_number(const struct writing *out, struct share share, const char *path)
{
    const json_t *value = report_at(share.tally, path);
    bool is_leaders = g_str_has_prefix(path, "spill.") && report_at(share.tally, "spill.shared_with") != NULL;
    put(out, is_leaders ? 0 : json_is_true(value) + json_number_value(value), share.partition, "mapping", share.mapping,
        NULL);
}

/* The other counts of `status` can fall, which a counter must not. */
static void put_outcomes(const struct writing *out, struct share share, const char *unused)
{
    (void)unused;
    static const char *const outcomes[] = {"inserted", "updated", "deleted", "filtered", "skipped", "diverted"};
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++)
        put(out, report_number(share.tally, outcomes[i]), share.partition, "mapping", share.mapping, "outcome",
            outcomes[i], NULL);
}

static void put_states(const struct writing *out, struct share share, const char *path)
{
    for (int state = STATE_ACTIVE; state <= STATE_PARKED; state++)
        put(out, strcmp(report_text(share.tally, path), mapping_state_name(state)) == 0, share.partition, "mapping",
            share.mapping, "state", mapping_state_name(state), NULL);
}

static void put_mappings(struct writing *out)
{
    put_shares(out, &(struct metric){"apply_changes_total", NULL, "Committed changes, by what became of them."},
               put_outcomes);
    put_shares(out, &(struct metric){"mapping_state", "state", "1 for the state that the mapping is in."}, put_states);
    for (size_t i = 0; i < G_N_ELEMENTS(mapping_metrics); i++)
        put_shares(out, &mapping_metrics[i], put_number);
}

GString *metrics_render(const char *pipeline, const struct duties *own, const json_t *report, const json_t *books)
{
    struct writing out = {g_string_new(NULL), pipeline, NULL, own, report, books};
    put_process(&out);
    if (own->captures && json_is_string(report_at(report, "capture.last_heard")))
        put_capture(&out);
    put_margins(&out);
    if (own->applies) {
        put_partitions(&out);
        put_mappings(&out);
    }
    return out.text;
}
