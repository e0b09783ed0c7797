#include "apply/layouts/readers.h"

#include "apply/table.h"
#include "schema/mapping_layout.h"

static void close_decoders(struct readers *all)
{
    for (size_t i = 0; i < all->count; i++)
        mapping_decoder_free(all->each[i].decoder);
    g_clear_pointer(&all->each, g_free);
    g_clear_pointer(&all->values, g_free);
    all->count = 0;
}

bool readers_open(struct readers *all, const struct mapping *shape, bool gives_rows, struct error *err)
{
    close_decoders(all);
    all->shape = gives_rows ? shape : NULL;
    all->each = g_new(struct version_reader, shape->version_count);
    all->values = g_new(struct value, mapping_latest(shape)->column_count);
    while (all->count < shape->version_count) {
        const struct mapping *version = shape->versions[all->count];
        mapping_decoder *decoder = mapping_decoder_new_as(version, gives_rows ? shape : version, err);
        if (decoder == NULL)
            return false;
        all->each[all->count++] =
            (struct version_reader){version, decoder, mapping_exact_length(version), mapping_keys_alike(version)};
    }
    return true;
}

void readers_clear(struct readers *all)
{
    close_decoders(all);
    buffer_free(&all->first);
    buffer_free(&all->other);
}

/* The outcome, and then the cells. */
static struct bytes try_reader(struct readers *all, const struct version_reader *reader, const struct change *change,
                               struct bytes image, bool whole, struct buffer *result)
{
    const struct mapping *shape = all->shape;
    struct source_record record = {change->key, change->key_start, image};
    struct error ignored;
    mapping_decoder_set_variable(reader->decoder, change->variable);
    uint8_t outcome = (whole ? mapping_decode : mapping_decode_key)(reader->decoder, &record, all->values, &ignored);
    mapping_decoder_take_mended(reader->decoder);
    result->length = 0;
    buffer_append(result, &outcome, 1);
    bool has_values = shape != NULL && (outcome == DECODE_ROW || outcome == DECODE_UNSURE);
    for (size_t i = 0; has_values && i < (whole ? shape->column_count : shape->key_count); i++) {
        size_t column = whole ? i : shape->key[i];
        if (!shape->columns[column].is_retired)
            row_put_value(result, &shape->columns[column], &all->values[column]);
    }
    return buffer_bytes(result);
}

static size_t oldest_version(const struct readers *all, const struct mapping *current)
{
    if (all->record == NULL || all->record->loaded_from == 0)
        return 0;
    size_t loaded = mapping_at(current, all->record->loaded_from)->version;
    return loaded <= current->version ? loaded : 0;
}

static const struct version_reader *find_agreement(struct readers *all, const struct mapping *current,
                                                   const struct change *change, struct bytes image, bool whole)
{
    const struct version_reader *chosen = NULL;
    struct bytes reading = {0};
    for (size_t i = current->version + 1, oldest = oldest_version(all, current); i-- > oldest;) {
        const struct version_reader *reader = &all->each[i];
        if (!mapping_could_read(reader->version, image, change->variable) ||
            (!(change->variable && mapping_filters(reader->version)) && readers_misfit(all, reader, change, image)))
            continue;
        if (all->shape != NULL && mapping_generation(reader->version) != mapping_generation(all->shape))
            return NULL;
        if (chosen == NULL) {
            chosen = reader;
            continue;
        }
        if (reading.data == NULL)
            reading = try_reader(all, chosen, change, image, whole, &all->first);
        if (!bytes_equal(reading, try_reader(all, reader, change, image, whole, &all->other)))
            return NULL;
    }
    return chosen;
}

const struct version_reader *readers_tell(struct readers *all, const struct message *message, struct bytes image,
                                          bool whole)
{
    const struct change *change = &message->change;
    const struct version_reader *current = readers_at(all, message->position.time);
    if (image.data == NULL)
        return NULL;
    /* Where lengths vary, a longer record may be of a type that the mapping leaves out. */
    bool fits = change->variable || !readers_misfit(all, current, change, image);
    if (fits && !whole && current->keys_alike)
        return current;
    if (mapping_before_is_smeared(current->version, message->position.time, image, change->variable))
        return NULL;
    return fits && current->version->version == 0
               ? current
               : find_agreement(all, current->version, change, image, whole && all->shape != NULL);
}
