#include "base/user_input.h"

#include <errno.h>
#include <stdio.h>

enum { READ_STEP = 1 << 16, LONGEST_NAME = 64 };

bool user_file_read(const char *what, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return error_set(err, ERROR_CONFIG, "could not open %s \"%s\": %s", what, path, g_strerror(errno));
    size_t start = out->length;
    size_t got = 0;
    do {
        got = fread(buffer_reserve(out, READ_STEP), 1, READ_STEP, file);
        out->length += got;
    } while (got == READ_STEP && out->length - start <= limit);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure != 0)
        return error_set(err, ERROR_CONFIG, "could not read %s \"%s\": %s", what, path, g_strerror(failure));
    if (out->length - start > limit)
        return error_set(err, ERROR_CONFIG, "%s \"%s\" is larger than the limit of %zu MiB", what, path, limit >> 20);
    return true;
}

static bool same_letter(char a, char b)
{
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

int name_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_NAME);
    size_t columns = strnlen(b, LONGEST_NAME);
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (int)(i + j);
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}
