/* The before images that a task has read for update and not yet rewritten, deleted or unlocked. */
#pragma once
#include "base/bytes.h"

struct held_image {
    const uint8_t *file; /* 8 bytes */
    int64_t time;        /* of the read */
    struct bytes key;
    uint8_t *image;
    size_t length;
};

/* Replaces any image of the same record, and may drop the oldest. Returns the copy, for redaction. */
uint8_t *held_put(struct buffer *held, const uint8_t *file, int64_t time, struct bytes key, struct bytes image);

/* Removes an image, and returns it as a copy in `out`; absent if none is held. */
struct bytes held_take(struct buffer *held, const uint8_t *file, struct bytes key, struct buffer *out);

/* Steps through the images. `at` starts at 0. */
bool held_next(const struct buffer *held, size_t *at, struct held_image *item);
