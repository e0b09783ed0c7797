/* The workload as capture's source, in the place of the log readers. It defines all that capture calls in source.h, so
 * the linker leaves the real one out. */
#include "capture/source.h"
#include "workload.h"
#include "world/faults.h"
#include "world/scheduler.h"

struct source {
    int opened_at, next; /* indexes of events */
};

source *source_open(const struct source_settings *settings, struct mapping *const *mappings, size_t mapping_count,
                    const json_t *saved, struct error *err)
{
    (void)settings, (void)mappings, (void)mapping_count, (void)err;
    int next = (int)json_member_integer(saved, "next");
    return g_memdup2(&(struct source){next, next}, sizeof(struct source));
}

void source_free(source *reader)
{
    g_free(reader);
}

enum source_step source_next(source *reader, struct message *message, struct error *err)
{
    (void)err;
    while (reader->next < workload.event_count && workload.events[reader->next].arrives_at <= now()) {
        /* Capture may write a restart point whenever it is told this. */
        if (dice_chance(5))
            return SOURCE_BUSY;
        const struct event *event = &workload.events[reader->next++];
        if (event->is_logged) {
            *message = event_message(event);
            return SOURCE_MESSAGE;
        }
    }
    return SOURCE_IDLE;
}

json_t *source_save(const source *reader)
{
    const struct event *next = &workload.events[reader->next];
    bool inside_call = reader->next < workload.event_count && next->kind == EVENT_CHANGE && !next->starts_call;
    if (inside_call)
        return NULL;
    g_autofree char *ballast = g_strnfill(fault_strikes(LARGE_RESTART_POINT) ? 270000 : 0, 'x');
    return json_pack("{si ss}", "next", reader->next, "ballast", ballast);
}

int64_t source_time(const source *reader)
{
    return reader->next > 0 ? workload.events[reader->next - 1].time : 0;
}

void source_progress(const source *reader, int64_t *done, int64_t *ahead)
{
    *done = reader->next - reader->opened_at;
    *ahead = workload.event_count - reader->next;
}

json_t *source_waiting(const source *reader)
{
    (void)reader;
    return json_array();
}

void source_note_published(source *reader, const struct position *lasts, size_t count)
{
    (void)reader, (void)lasts, (void)count;
}

void source_warn_of_unmet_names(const source *reader)
{
    (void)reader;
}

struct backlog source_backlog(const source *reader)
{
    (void)reader;
    return (struct backlog){0};
}
