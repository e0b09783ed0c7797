/* Epochs and sequence numbers play no part here: a replaced capture's marker is still the source's true outcome. */
#include "queue/copy_filter.h"

static bool listed(char *const *names, struct bytes name)
{
    for (; names != NULL && *names != NULL; names++) {
        if (strlen(*names) == name.length && g_ascii_strncasecmp(*names, (const char *)name.data, name.length) == 0)
            return true;
    }
    return false;
}

static bool in_time(const struct copy_selection *selection, int64_t time)
{
    return time >= selection->from && time < selection->until;
}

static enum copy_verdict take_if(bool wanted)
{
    return wanted ? COPY_TAKE : COPY_LEAVE;
}

static void note_unit(struct copy_filter *filter, struct bytes unit)
{
    if (filter->units == NULL)
        filter->units = g_hash_table_new_full(bytes_table_hash, bytes_table_equal, g_free, NULL);
    if (g_hash_table_contains(filter->units, &unit))
        return;
    struct bytes *kept = g_malloc(sizeof *kept + unit.length);
    *kept = (struct bytes){memcpy(kept + 1, unit.data, unit.length), unit.length};
    g_hash_table_add(filter->units, kept);
}

static enum copy_verdict judge_change(struct copy_filter *filter, const struct message *message, struct error *err)
{
    const struct copy_selection *selection = filter->selection;
    struct bytes source = message->change.source;
    if (selection->mappings != NULL && selection->mapped_sources == NULL) {
        error_set(err, ERROR_CONFIG, "cannot tell the mapping of a change: it names only its source, %.*s",
                  BYTES_FORMAT(source));
        error_set_hint(err, "Add --pipeline FILE, or choose with --source.");
        return COPY_FAILED;
    }
    if (selection_follows_units(selection)) {
        if (!listed(selection->sources, source) && !listed(selection->mapped_sources, source))
            return COPY_LEAVE;
        note_unit(filter, message->unit);
    }
    return take_if(!selection->outcomes_only && in_time(selection, message->position.time));
}

static enum copy_verdict judge_marker(struct copy_filter *filter, const struct message *message)
{
    const struct copy_selection *selection = filter->selection;
    bool ends = message->marker.outcome == OUTCOME_COMMIT || message->marker.outcome == OUTCOME_ROLLBACK;
    if (selection_follows_units(selection) &&
        (filter->units == NULL || !(ends ? g_hash_table_remove : g_hash_table_contains)(filter->units, &message->unit)))
        return COPY_LEAVE;
    return take_if((ends || !selection->outcomes_only) && in_time(selection, message->marker.order_time));
}

static bool decode(struct bytes value, struct message *message, struct error *err)
{
    return message_decode(value, message, err) ||
           error_set_hint(err, "-U and the filters by mapping, source and time read ironwake's envelopes. Copy "
                               "without them, or choose by offset.");
}

static bool decode_inner(struct bytes value, enum message_kind kind, struct message *message, struct error *err)
{
    return decode(value, message, err) &&
           (message->kind == kind || error_set(err, ERROR_DAMAGED, "found a damaged exception"));
}

/* Its time is its commit's, so that one range of time picks exceptions and the markers that they need alike. */
static enum copy_verdict judge_exception(struct copy_filter *filter, const struct exception *exception,
                                         struct bytes *inner, struct error *err)
{
    const struct copy_selection *selection = filter->selection;
    struct message change, commit;
    if (!decode_inner(exception->change, MESSAGE_CHANGE, &change, err) ||
        !decode_inner(exception->commit, MESSAGE_MARKER, &commit, err))
        return COPY_FAILED;
    bool chosen = !selection_follows_units(selection) || listed(selection->mappings, exception->mapping) ||
                  listed(selection->sources, change.change.source);
    if (!chosen || !in_time(selection, commit.marker.order_time))
        return COPY_LEAVE;
    if (!selection->outcomes_only)
        return COPY_TAKE;
    if (!selection->opens_exceptions || bytes_equal(exception->commit, buffer_bytes(&filter->last_commit)))
        return COPY_LEAVE;
    filter->last_commit.length = 0;
    buffer_append(&filter->last_commit, exception->commit.data, exception->commit.length);
    *inner = exception->commit;
    return COPY_TAKE_INNER;
}

enum copy_verdict copy_filter_judge(struct copy_filter *filter, struct bytes value, struct bytes *inner,
                                    struct error *err)
{
    const struct copy_selection *selection = filter->selection;
    bool by_content = selection->outcomes_only || selection_follows_units(selection);
    if (!by_content && selection->from == NO_EARLIEST && selection->until == NO_LATEST)
        return COPY_TAKE;
    struct message message;
    if (!decode(value, &message, err))
        return COPY_FAILED;
    switch (message.kind) {
    case MESSAGE_CHANGE:
        return judge_change(filter, &message, err);
    case MESSAGE_MARKER:
        return judge_marker(filter, &message);
    case MESSAGE_EXCEPTION:
        return judge_exception(filter, &message.exception, inner, err);
    default:
        return take_if(!by_content && in_time(selection, message.note.order_time));
    }
}

void copy_filter_clear(struct copy_filter *filter)
{
    g_clear_pointer(&filter->units, g_hash_table_unref);
    buffer_free(&filter->last_commit);
}
