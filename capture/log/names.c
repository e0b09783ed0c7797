#include "capture/log/names.h"

#include "schema/codepage.h"

#define EBCDIC_SPACE 0x40

static const char *ascii_table(void)
{
    static char table[256];
    static gsize ready;
    if (g_once_init_enter(&ready)) {
        struct error err;
        const codepage *page = codepage_find(CODEPAGE_DEFAULT, &err);
        g_assert(page != NULL);
        memset(table, '?', sizeof table);
        for (char text[2] = " "; text[0] <= '~'; text[0]++) {
            g_auto(buffer) encoded = {0};
            if (codepage_encode(page, text, &encoded))
                table[encoded.data[0]] = text[0];
        }
        g_once_init_leave(&ready, 1);
    }
    return table;
}

char *name_copy(char *out, const uint8_t *name, size_t length)
{
    const char *table = ascii_table();
    while (length > 0 && (name[length - 1] == EBCDIC_SPACE || name[length - 1] == 0))
        length--;
    for (size_t i = 0; i < length; i++)
        out[i] = table[name[i]];
    out[length] = '\0';
    return out + length;
}

struct name_text name_format(const uint8_t *name, size_t length)
{
    struct name_text result;
    name_copy(result.text, name, MIN(length, sizeof result.text - 1));
    return result;
}

char name_character(uint8_t byte)
{
    return ascii_table()[byte];
}
