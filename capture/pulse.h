/* What capture says of itself, in each heartbeat and restart point, so that its lag can be told from the queue alone.
 */
#pragma once
#include "capture/source.h"

struct pulse {
    int64_t at;           /* when it was taken; 0 if no capture has ever run */
    bool finished;        /* a run with --once ended here, so no heartbeat is due */
    bool ended;           /* any run did, so the logs may since have grown */
    int64_t caught_up_at; /* when there was last nothing to read */
    int64_t behind_since; /* when the oldest log that is not published arrived; 0 if there is none */
    enum hold hold;
    int64_t bytes, messages; /* still to be published; `messages` is an estimate */
    int64_t published;       /* changes, by this process */
    int64_t log_time;
    int64_t open_units, in_doubt_units;
    int64_t oldest_began; /* of those units, by the log's clock */
    char oldest_id[160];
    bool stranded; /* the topic has lost what capture would restart from; never stored */
    bool saw_logs; /* the backlog is that of the log files as they are now; never stored */
};

struct published;

/* `messages_per_byte` is what the log has yielded so far. */
void pulse_note_backlog(struct pulse *beat, struct backlog ahead, double messages_per_byte, int64_t now);
void pulse_note_units(struct pulse *beat, const struct published *state);
/* The first pulse of a run, which has yet to look at the logs. */
struct pulse pulse_resume(const struct pulse *last, int64_t now);

json_t *pulse_to_json(const struct pulse *beat);
/* NULL gives the pulse of a capture that has never run. */
bool pulse_from_json(struct pulse *beat, const json_t *saved, struct error *err);

/* A running capture has been heard within this time. */
#define PULSE_OVERDUE (5 * SECOND)
