/* A unit's share is its part in one partition. Its markers come before its changes, so each change's fate is known as
 * it comes. As in apply, an operator's word stands until the log has its own, and a commit cannot be taken back. */
#include "jobs/stats/units.h"

#define NONE SIZE_MAX
/* How long a unit's other shares may lag when no horizon says that there are none. */
#define LONGEST_LAG (31 * 24 * 3600 * SECOND)

/* A marker, and what it and those after it mean for the changes that it is the first to cover. */
struct ruling {
    struct marker_event marker;
    size_t verdict;          /* the next commit or rollback, or NONE */
    int64_t kept_by_then;    /* savepoints before that verdict undo the records above this */
    int64_t kept_in_the_end; /* likewise, all savepoints */
};

struct share {
    GArray *rulings;
    size_t next; /* the first ruling that may cover the next change */
    bool ended;  /* by the log, whose marker is the last */
    bool closed; /* no later marker can matter */
    bool has_changes;
};

struct unit_counter {
    struct units_setup setup;
    struct event_key key; /* the last event's */
    struct share share;
    struct tally_event *tallies; /* by mapping */
    GArray *tallied;             /* of int64_t: the mappings whose tallies are in use */
    int64_t horizon, expiry;
    bool goes_on, is_open;
    int64_t open_units;
    struct buffer encoded;
};

unit_counter *unit_counter_new(struct units_setup setup)
{
    unit_counter *units = g_new(unit_counter, 1);
    *units = (unit_counter){.setup = setup,
                            .share.rulings = g_array_new(FALSE, FALSE, sizeof(struct ruling)),
                            .tallies = g_new0(struct tally_event, setup.mapping_count),
                            .tallied = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                            .horizon = INT64_MIN};
    return units;
}

void unit_counter_free(unit_counter *units)
{
    if (units == NULL)
        return;
    g_array_unref(units->share.rulings);
    g_array_unref(units->tallied);
    g_free(units->tallies);
    buffer_free(&units->encoded);
    g_free(units);
}

static struct ruling *ruling_at(const struct share *share, size_t index)
{
    return &g_array_index(share->rulings, struct ruling, index);
}

static bool is_verdict(const struct marker_event *marker)
{
    return marker->outcome == OUTCOME_COMMIT || marker->outcome == OUTCOME_ROLLBACK;
}

/* An operator may have spoken of fewer changes than there were by then, so the markers are put in that order. */
static void add_marker(struct share *share, struct marker_event marker)
{
    if (share->ended)
        return;
    share->ended = is_verdict(&marker) && !marker.by_operator;
    guint at = share->rulings->len;
    while (marker.by_operator && at > 0 && ruling_at(share, at - 1)->marker.changes > marker.changes)
        at--;
    g_array_insert_vals(share->rulings, at, &(struct ruling){.marker = marker}, 1);
}

static void work_out_rulings(struct share *share)
{
    struct ruling later = {.verdict = NONE, .kept_by_then = INT64_MAX, .kept_in_the_end = INT64_MAX};
    int64_t settled = 0, in_doubt = INT64_MAX;
    for (size_t i = share->rulings->len; i-- > 0;) {
        later.marker = ruling_at(share, i)->marker;
        if (is_verdict(&later.marker)) {
            later.verdict = i;
            later.kept_by_then = INT64_MAX;
            settled = MAX(settled, later.marker.changes);
        } else if (later.marker.outcome == OUTCOME_SAVEPOINT) {
            later.kept_by_then = MIN(later.kept_by_then, later.marker.savepoint);
            later.kept_in_the_end = MIN(later.kept_in_the_end, later.marker.savepoint);
        } else {
            in_doubt = later.marker.changes;
        }
        *ruling_at(share, i) = later;
    }
    share->closed = share->ended || settled >= in_doubt;
}

static bool carry(unit_counter *units, struct event_key key, enum event_kind kind, struct bytes event,
                  struct error *err)
{
    key.kind = (uint8_t)kind;
    return units->setup.carry(units->setup.context, event_key_bytes(&key), event, err);
}

/* Markers with no change, such as an operator's after the log's, come to nothing. */
static bool begin_changes(unit_counter *units, struct error *err)
{
    struct share *share = &units->share;
    share->has_changes = true;
    work_out_rulings(share);
    units->goes_on |= !share->closed;
    for (size_t i = 0; i < share->rulings->len; i++) {
        const struct marker_event *marker = &ruling_at(share, i)->marker;
        units->horizon = MAX(units->horizon, marker->horizon);
        if (!share->closed &&
            !carry(units, units->key, EVENT_MARKER, marker_event_encode(marker, &units->encoded), err))
            return false;
    }
    units->expiry = units->setup.now + LONGEST_LAG;
    return true;
}

static struct tally_event *tally_of(unit_counter *units, int64_t mapping)
{
    struct tally_event *tally = &units->tallies[mapping];
    if (!tally->commit_counted && !tally->rollback_counted)
        g_array_append_val(units->tallied, mapping);
    return tally;
}

static void count_rollback(unit_counter *units, int64_t mapping, int64_t time)
{
    struct tally_event *tally = tally_of(units, mapping);
    if (!tally->rollback_counted)
        units->setup.counts_at(units->setup.context, time, mapping)->of[MEASURE_ROLLBACKS]++;
    tally->rollback_counted = true;
}

/* `change` is NULL if a savepoint undid it: the unit is then a commit of the pipeline, but not of that mapping. */
static void count_commit(unit_counter *units, int64_t mapping, int64_t time, const struct change_event *change)
{
    static const enum measure measures[] = {[OPERATION_INSERT] = MEASURE_INSERTS,
                                            [OPERATION_UPDATE] = MEASURE_UPDATES,
                                            [OPERATION_DELETE] = MEASURE_DELETES,
                                            [OPERATION_CASCADE] = MEASURE_DELETES,
                                            [OPERATION_UPSERT] = MEASURE_UPDATES};
    struct tally_event *tally = tally_of(units, mapping);
    struct counts *counts = units->setup.counts_at(units->setup.context, time, mapping);
    counts->of[MEASURE_COMMITS] += !tally->commit_counted;
    tally->commit_counted = true;
    if (change == NULL)
        return;
    tally->committed++;
    counts->of[measures[MIN(change->operation, OPERATION_UPSERT)]]++;
    counts->of[MEASURE_BYTES] += change->bytes;
    counts->of[MEASURE_LARGEST_UOW] = MAX(counts->of[MEASURE_LARGEST_UOW], tally->committed);
    if (change->delay != NO_DELAY) {
        counts->of[MEASURE_DELAYED]++;
        counts->of[MEASURE_LONGEST_DELAY] = MAX(counts->of[MEASURE_LONGEST_DELAY], change->delay);
        counts->total_delay += (double)change->delay;
    }
}

static bool is_mapping(const unit_counter *units, int64_t mapping)
{
    return mapping >= 0 && (size_t)mapping < units->setup.mapping_count;
}

static void count_verdict(unit_counter *units, const struct change_event *change, const struct marker_event *verdict,
                          int64_t kept)
{
    for (struct avro_cursor in = avro_cursor_over(change->mappings); in.at < in.end;) {
        int64_t mapping = avro_take_long(&in);
        if (!is_mapping(units, mapping))
            continue;
        if (verdict->outcome == OUTCOME_ROLLBACK)
            count_rollback(units, mapping, verdict->time);
        else if (change->record <= kept)
            count_commit(units, mapping, verdict->time, change);
        else if (mapping == 0)
            count_commit(units, mapping, verdict->time, NULL);
    }
}

static void judge(unit_counter *units, struct change_event *change)
{
    struct share *share = &units->share;
    size_t count = share->rulings->len;
    while (share->next < count && ruling_at(share, share->next)->marker.changes < change->ordinal)
        share->next++;
    const struct ruling *ruling = share->next < count ? ruling_at(share, share->next) : NULL;
    if (ruling == NULL || ruling->verdict == NONE) {
        units->is_open |= !share->closed;
        return;
    }
    const struct marker_event *first = &ruling_at(share, ruling->verdict)->marker;
    const struct marker_event *last = &ruling_at(share, count - 1)->marker;
    count_verdict(units, change, first, ruling->kept_by_then);
    change->counted = first->outcome == OUTCOME_COMMIT;
    if (!change->counted && share->ended && last->outcome == OUTCOME_COMMIT)
        count_verdict(units, change, last, ruling->kept_in_the_end);
}

static bool add_change(unit_counter *units, struct change_event change, struct error *err)
{
    if (!units->share.has_changes && !begin_changes(units, err))
        return false;
    if (!change.counted)
        judge(units, &change);
    return units->share.closed ||
           carry(units, units->key, EVENT_CHANGE, change_event_encode(&change, &units->encoded), err);
}

static void add_tally(unit_counter *units, struct tally_event tally)
{
    if (is_mapping(units, tally.mapping))
        *tally_of(units, tally.mapping) = tally;
    units->horizon = tally.horizon;
    units->expiry = tally.expiry;
}

static void end_share(struct share *share)
{
    *share = (struct share){.rulings = g_array_set_size(share->rulings, 0)};
}

/* Its tallies are kept while more of it may come, so that it is not counted as a second commit then. */
static bool end_unit(unit_counter *units, struct error *err)
{
    const struct units_setup *setup = &units->setup;
    bool may_have_other_shares =
        setup->horizon != INT64_MAX && units->horizon >= setup->horizon && setup->now < units->expiry;
    struct event_key key = units->key;
    write_be16(key.partition, 0);
    for (size_t i = 0; i < units->tallied->len; i++) {
        int64_t mapping = g_array_index(units->tallied, int64_t, i);
        struct tally_event tally = units->tallies[mapping];
        units->tallies[mapping] = (struct tally_event){0};
        tally.mapping = mapping;
        tally.horizon = units->horizon;
        tally.expiry = units->expiry;
        if ((units->goes_on || may_have_other_shares) &&
            !carry(units, key, EVENT_TALLY, tally_event_encode(&tally, &units->encoded), err))
            return false;
    }
    g_array_set_size(units->tallied, 0);
    units->open_units += units->is_open;
    units->goes_on = units->is_open = false;
    units->horizon = INT64_MIN;
    return true;
}

bool unit_counter_add(unit_counter *units, struct sorted_record event, struct error *err)
{
    if (memcmp(event.key.data, &units->key, offsetof(struct event_key, kind)) != 0) {
        end_share(&units->share);
        if (memcmp(event.key.data, units->key.unit, sizeof units->key.unit) != 0 && !end_unit(units, err))
            return false;
    }
    memcpy(&units->key, event.key.data, sizeof units->key);
    if (units->key.kind == EVENT_CHANGE)
        return add_change(units, change_event_decode(event.payload), err);
    if (units->key.kind == EVENT_MARKER)
        add_marker(&units->share, marker_event_decode(event.payload));
    else
        add_tally(units, tally_event_decode(event.payload));
    return true;
}

bool unit_counter_finish(unit_counter *units, int64_t *open, struct error *err)
{
    bool ended = end_unit(units, err);
    *open = units->open_units;
    return ended;
}
