#include "apply/session/search.h"

/* Starting again costs about as much as this many single changes. */
#define SMALL_BATCH 256

bool search_covers_offset(const struct search *search, int64_t offset)
{
    return search->single.changes > 0 && offset >= search->single.first.commit_offset &&
           offset <= search->single.last_offset;
}

bool search_covers_change(const struct search *search, struct place place)
{
    return search_covers_offset(search, place.commit_offset) &&
           (place.commit_offset > search->single.first.commit_offset || place.ordinal >= search->single.first.ordinal);
}

bool search_narrow(struct search *search, struct stretch failed)
{
    if (search_covers_change(search, failed.first) && search_covers_offset(search, failed.last_offset)) {
        if (!failed.at_commit || search->deferred_offset == failed.last_offset)
            return false;
        search->deferred_offset = failed.last_offset;
        if (search->single.first.commit_offset == failed.last_offset)
            search->single.first.ordinal = 0;
        return true;
    }
    if (failed.changes > 2 * SMALL_BATCH) {
        search->narrow = failed;
        search->narrow.changes = MAX(failed.changes / 16, SMALL_BATCH);
        return true;
    }
    /* Trouble that soon comes again is met with ever longer stretches, which bounds the cost of starting again. */
    int64_t before = search->single.last_offset - search->single.first.commit_offset + 1;
    int64_t since = failed.first.commit_offset - search->single.last_offset;
    if (search->single.changes > 0 && since > 0 && since <= MAX(before, 4 * SMALL_BATCH))
        failed.last_offset += MIN(2 * before, 100000);
    search->single = failed;
    search->single.changes = 1;
    return true;
}

int64_t search_batch_limit(const struct search *search, int64_t offset, int64_t usual)
{
    return search->narrow.changes > 0 && offset <= search->narrow.last_offset ? search->narrow.changes : usual;
}
