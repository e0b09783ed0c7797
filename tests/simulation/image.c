#include "image.h"

#define SERIAL_AT 3
#define SERIAL_END 5
#define FIRST_LENGTH 7
#define NO_DIGITS 0xAB

void image_put_packed(uint8_t *at, int number)
{
    at[0] = (uint8_t)(number / 100 << 4 | number / 10 % 10);
    at[1] = (uint8_t)(number % 10 << 4 | 0xC);
}

static void put_amount(uint8_t *at, const struct event *change)
{
    image_put_packed(at, change->amount);
    if (change->flaw == FLAW_INVALID)
        at[0] = NO_DIGITS;
}

void image_write(struct event *change)
{
    uint8_t *first = change->images[0], *second = change->images[1];
    image_put_packed(first, change->record->path[change->record->depth - 1]);
    first[KEY_BYTES] = (uint8_t)change->record_kind;
    image_put_packed(first + SERIAL_AT, change->serial);
    put_amount(first + SERIAL_END, change);

    memcpy(second, first, SERIAL_END);
    second[SERIAL_END] = (uint8_t)(change->tier << 4 | 0xC);
    put_amount(second + IMAGE_BYTES - 2, change);
    if (site.layout_change == CHANGE_UNSAFE)
        second[IMAGE_BYTES - 1] |= 0xF;
}

struct bytes image_at(const struct event *change, int64_t time)
{
    return time < site.layout_from ? (struct bytes){change->images[0], FIRST_LENGTH}
                                   : (struct bytes){change->images[1], IMAGE_BYTES};
}

const struct event *image_find_change(struct bytes image)
{
    for_events (change) {
        if (image.length >= FIRST_LENGTH && image.length <= IMAGE_BYTES &&
            memcmp(change->images[image.length > FIRST_LENGTH], image.data, image.length) == 0)
            return change;
    }
    return NULL;
}
