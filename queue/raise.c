#include "queue/raise.h"

bool raise_check(struct raise raise, struct error *err)
{
    if (raise.from > 0 && raise.to >= raise.from && raise.to % raise.from == 0)
        return true;
    error_set(err, ERROR_CONFIG, "cannot go from %d partition(s) to %d: the count can only be raised, to a multiple",
              raise.from, raise.to);
    return error_set_hint(err,
                          "Set \"partitions\" to %d, %d, %d or the like, or give the pipeline a new name and load it.",
                          raise.from, 2 * raise.from, 3 * raise.from);
}
