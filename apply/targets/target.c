#include "apply/targets/target.h"

struct target *target_open(const struct target_settings *settings, bool writes, struct error *err)
{
    return (settings->kind == TARGET_SQLITE ? sqlite_target_open : postgres_target_open)(settings->address, writes,
                                                                                         err);
}

void target_close(struct target *handle)
{
    if (handle != NULL)
        handle->ops->close(handle);
}
