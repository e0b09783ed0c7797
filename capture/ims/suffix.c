#include "capture/ims/suffix.h"

#include "base/clock.h"
#include "capture/ims/record.h"

#define DAY (86400 * SECOND)
#define STCK_HOUR ((uint64_t)(3600 * SECOND) << 12)
#define LONGEST_GAP ((uint64_t)1 << 32)
#define LONGEST_OVERLAP ((uint64_t)1 << 20)
#define YEAR_2000 (946684800 * SECOND)

bool suffix_number_fits(struct ims_suffix before, const struct log_record *record)
{
    bool near =
        record->lsn >= before.lsn ? record->lsn - before.lsn < LONGEST_GAP : before.lsn - record->lsn < LONGEST_OVERLAP;
    return near || before.stck == 0 || ims_record_kind(record->data) == IMS_EVENT;
}

bool suffix_is_likely(struct ims_suffix before, const struct log_record *record)
{
    if (G_LIKELY(before.stck != 0))
        return record->stck - before.stck < 24 * STCK_HOUR && suffix_number_fits(before, record);
    int64_t time = time_from_stck(record->stck);
    return time >= YEAR_2000 && time < g_get_real_time() + 366 * DAY;
}

bool suffix_borne_out(const struct log_record *record, const struct log_record *next)
{
    bool in_order = next->stck >= record->stck || record->stck - next->stck < STCK_HOUR;
    return in_order && suffix_number_fits((struct ims_suffix){record->stck, record->lsn}, next);
}
