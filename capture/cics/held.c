#include "capture/cics/held.h"

#include "capture/log/framing.h"

/* Each image follows its file's name, the lengths of its key and of itself, its time, and its key. */
#define HEADER_LENGTH (LOG_NAME_LENGTH + 12)
/* Room for the images of a browse that holds many records, while the search through them stays short. */
#define MOST_BYTES ((size_t)128 * 1024)

bool held_next(const struct buffer *held, size_t *at, struct held_image *item)
{
    if (*at + HEADER_LENGTH > held->length)
        return false;
    uint8_t *header = held->data + *at;
    size_t key = read_be16(header + LOG_NAME_LENGTH), image = read_be16(header + LOG_NAME_LENGTH + 2);
    *item = (struct held_image){header,
                                (int64_t)read_be64(header + LOG_NAME_LENGTH + 4),
                                {header + HEADER_LENGTH, key},
                                header + HEADER_LENGTH + key,
                                image};
    *at += HEADER_LENGTH + key + image;
    return *at <= held->length;
}

static void cut_out(struct buffer *held, size_t from, size_t to)
{
    memmove(held->data + from, held->data + to, held->length - to);
    held->length -= to - from;
}

struct bytes held_take(struct buffer *held, const uint8_t *file, struct bytes key, struct buffer *out)
{
    struct held_image item;
    for (size_t from = 0, to = 0; held_next(held, &to, &item); from = to) {
        if (memcmp(item.file, file, LOG_NAME_LENGTH) != 0 || !bytes_equal(item.key, key))
            continue;
        out->length = 0;
        buffer_append(out, item.image, item.length);
        cut_out(held, from, to);
        return buffer_bytes(out);
    }
    return (struct bytes){0};
}

uint8_t *held_put(struct buffer *held, const uint8_t *file, int64_t time, struct bytes key, struct bytes image)
{
    g_auto(buffer) replaced = {0};
    held_take(held, file, key, &replaced);
    struct held_image oldest;
    for (size_t to = 0; held->length > MOST_BYTES && held_next(held, &to, &oldest); to = 0)
        cut_out(held, 0, to);
    uint8_t *header = buffer_extend(held, HEADER_LENGTH);
    memcpy(header, file, LOG_NAME_LENGTH);
    write_be16(header + LOG_NAME_LENGTH, (uint16_t)key.length);
    write_be16(header + LOG_NAME_LENGTH + 2, (uint16_t)image.length);
    write_be64(header + LOG_NAME_LENGTH + 4, (uint64_t)time);
    buffer_append(held, key.data, key.length);
    buffer_append(held, image.data, image.length);
    return held->data + held->length - image.length;
}
