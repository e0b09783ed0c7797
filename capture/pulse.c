#include "capture/pulse.h"

#include "capture/published.h"

#define PULSE_VERSION 1

/* Stored unless they are 0. */
static const struct {
    const char *name;
    size_t offset;
} numbers[] = {
    {"at", offsetof(struct pulse, at)},
    {"caught_up_at", offsetof(struct pulse, caught_up_at)},
    {"behind_since", offsetof(struct pulse, behind_since)},
    {"bytes", offsetof(struct pulse, bytes)},
    {"messages", offsetof(struct pulse, messages)},
    {"published", offsetof(struct pulse, published)},
    {"log_time", offsetof(struct pulse, log_time)},
    {"open_units", offsetof(struct pulse, open_units)},
    {"in_doubt_units", offsetof(struct pulse, in_doubt_units)},
    {"oldest_began", offsetof(struct pulse, oldest_began)},
};

void pulse_note_backlog(struct pulse *beat, struct backlog ahead, double messages_per_byte, int64_t now)
{
    bool behind = ahead.since != 0;
    if (!behind)
        beat->caught_up_at = now;
    beat->behind_since = behind ? MIN(MAX(ahead.since, beat->caught_up_at), now) : 0;
    beat->hold = ahead.hold;
    beat->bytes = behind ? ahead.bytes : 0;
    beat->messages = (int64_t)((double)beat->bytes * messages_per_byte);
}

void pulse_note_units(struct pulse *beat, const struct published *state)
{
    const struct open_unit *oldest = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->units);
    beat->open_units = beat->in_doubt_units = 0;
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct open_unit *unit = value;
        struct share rest = open_unit_rest(state, unit);
        if (rest.changes == 0)
            continue;
        beat->open_units += !rest.in_doubt;
        beat->in_doubt_units += rest.in_doubt;
        if (oldest == NULL || unit->began < oldest->began)
            oldest = unit;
    }
    g_autofree char *id = oldest != NULL ? bytes_to_text(oldest->id) : NULL;
    g_strlcpy(beat->oldest_id, id != NULL ? id : "", sizeof beat->oldest_id);
    beat->oldest_began = oldest != NULL ? oldest->began : 0;
    beat->log_time = state->order_time;
}

/* A capture that fails at every start must not look caught up at each of them. */
struct pulse pulse_resume(const struct pulse *last, int64_t now)
{
    struct pulse beat = *last;
    if (beat.behind_since == 0)
        beat.behind_since = last->finished || last->at == 0 ? now : last->at;
    beat.finished = beat.ended = false;
    beat.published = 0;
    return beat;
}

json_t *pulse_to_json(const struct pulse *beat)
{
    json_t *saved = json_pack("{si sb so* si so*}", "version", PULSE_VERSION, "finished", beat->finished, "ended",
                              beat->ended ? json_true() : NULL, "hold", beat->hold, "oldest_id",
                              *beat->oldest_id != '\0' ? json_of_text(bytes_of_text(beat->oldest_id)) : NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        int64_t value = G_STRUCT_MEMBER(const int64_t, beat, numbers[i].offset);
        if (value != 0)
            json_object_set_new_nocheck(saved, numbers[i].name, json_integer(value));
    }
    return saved;
}

bool pulse_from_json(struct pulse *beat, const json_t *saved, struct error *err)
{
    if (json_member_integer(saved, "version") > PULSE_VERSION) {
        error_set(err, ERROR_FAILED, "cannot read a heartbeat of version %d; this ironwake reads version %d",
                  (int)json_member_integer(saved, "version"), PULSE_VERSION);
        return error_set_hint(err, "Upgrade to the release that wrote it.");
    }
    *beat = (struct pulse){.finished = json_is_true(json_object_get(saved, "finished")),
                           .ended = json_is_true(json_object_get(saved, "ended")),
                           .hold = (enum hold)CLAMP(json_member_integer(saved, "hold"), HOLD_NONE, HOLD_FAULT)};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        G_STRUCT_MEMBER(int64_t, beat, numbers[i].offset) = json_member_integer(saved, numbers[i].name);
    g_strlcpy(beat->oldest_id, json_member_text(saved, "oldest_id"), sizeof beat->oldest_id);
    return true;
}
