#include "jobs/stats/events.h"

#include <xxhash.h>

struct event_key event_key(struct bytes unit, int partition, enum event_kind kind)
{
    struct event_key key = {.kind = (uint8_t)kind};
    XXH128_hash_t hash = XXH3_128bits(unit.data, unit.length);
    write_be64(key.unit, hash.high64);
    write_be64(key.unit + 8, hash.low64);
    write_be16(key.partition, (uint16_t)partition);
    return key;
}

static struct bytes put_longs(struct buffer *out, const int64_t *values, size_t count)
{
    out->length = 0;
    for (size_t i = 0; i < count; i++)
        avro_put_long(out, values[i]);
    return buffer_bytes(out);
}

/* Returns what follows them. */
static struct bytes take_longs(struct bytes encoded, int64_t *values, size_t count)
{
    struct avro_cursor in = avro_cursor_over(encoded);
    for (size_t i = 0; i < count; i++)
        values[i] = avro_take_long(&in);
    return (struct bytes){in.at, (size_t)(in.end - in.at)};
}

struct bytes change_event_encode(const struct change_event *event, struct buffer *out)
{
    int64_t values[] = {event->ordinal, event->record, event->bytes, event->delay, event->operation, event->counted};
    put_longs(out, values, G_N_ELEMENTS(values));
    buffer_append(out, event->mappings.data, event->mappings.length);
    return buffer_bytes(out);
}

struct change_event change_event_decode(struct bytes encoded)
{
    int64_t values[6];
    struct bytes mappings = take_longs(encoded, values, G_N_ELEMENTS(values));
    return (struct change_event){values[0], values[1], values[2], values[3], values[4], values[5], mappings};
}

struct bytes marker_event_encode(const struct marker_event *event, struct buffer *out)
{
    int64_t values[] = {event->outcome,   event->by_operator, event->changes,
                        event->savepoint, event->time,        event->horizon};
    return put_longs(out, values, G_N_ELEMENTS(values));
}

struct marker_event marker_event_decode(struct bytes encoded)
{
    int64_t values[6];
    take_longs(encoded, values, G_N_ELEMENTS(values));
    return (struct marker_event){values[0], values[1], values[2], values[3], values[4], values[5]};
}

struct bytes tally_event_encode(const struct tally_event *event, struct buffer *out)
{
    int64_t values[] = {event->mapping,          event->committed, event->commit_counted,
                        event->rollback_counted, event->horizon,   event->expiry};
    return put_longs(out, values, G_N_ELEMENTS(values));
}

struct tally_event tally_event_decode(struct bytes encoded)
{
    int64_t values[6];
    take_longs(encoded, values, G_N_ELEMENTS(values));
    return (struct tally_event){values[0], values[1], values[2], values[3], values[4], values[5]};
}
