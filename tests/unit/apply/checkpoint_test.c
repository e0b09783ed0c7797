#include "support/scratch.h"

#include "apply/checkpoint.h"

Test(checkpoint, a_backup_from_before_a_load_knows_the_stream_of_its_exceptions)
{
    struct checkpoint backup = {.cursor = {.identified = true, .stream = {1, 2, 3}}};
    g_auto(checkpoint) loaded = backup;
    cr_assert_arr_eq(checkpoint_load_stream(&loaded), backup.cursor.stream, STREAM_ID_LENGTH);
}
