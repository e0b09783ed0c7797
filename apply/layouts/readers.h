/* A lane's decoders, one for each version of its mapping, and the choice of one for an image. Pure. */
#pragma once
#include "apply/layouts/record.h"
#include "queue/message.h"

struct version_reader {
    const struct mapping *version;
    mapping_decoder *decoder;
    size_t exact_length;
    bool keys_alike;
};

struct readers {
    const struct layout_record *record; /* may be NULL */
                                        /* Private: */
    const struct mapping *shape;        /* NULL if each version gives its own columns, of which only the key's count */
    struct version_reader *each;
    size_t count;
    struct value *values;
    struct buffer first, other;
};

/* Again for each new shape. On failure, still clear it. */
bool readers_open(struct readers *all, const struct mapping *shape, bool gives_rows, struct error *err);
void readers_clear(struct readers *all);

static inline const struct version_reader *readers_at(const struct readers *all, int64_t time)
{
    return &all->each[mapping_at(all->each->version, time)->version];
}

/* Whether earlier records had the layout's length, and this one's shows it to be of another. */
static inline bool readers_misfit(const struct readers *all, const struct version_reader *reader,
                                  const struct change *change, struct bytes image)
{
    if (!length_misfits(image.length, reader->exact_length, change->variable) || all->record == NULL)
        return false;
    const struct layout_use *use = layout_record_find(all->record, reader->version);
    return use != NULL && use->exact_length == reader->exact_length;
}

/* For a before image, which may still be in an older layout: a reader that gives what every layout that it may be in
 * would, of the `whole` record or of its key and whether it is filtered. NULL if there is none. */
const struct version_reader *readers_tell(struct readers *all, const struct message *message, struct bytes image,
                                          bool whole);
