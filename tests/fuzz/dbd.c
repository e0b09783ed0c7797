#include "schema/dbd.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    g_autoptr(dbd) database = dbd_parse((struct bytes){data, size}, "fuzz.dbd", &err);
    g_assert(database != NULL || err.kind == ERROR_CONFIG);
    return 0;
}
