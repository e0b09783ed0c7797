#include <iconv.h>

#include "schema/decoder/text.h"

#define EBCDIC_SPACE 0x40
#define NO_CONVERTER ((iconv_t)-1)

/* Converts all of `input`, from and back to the initial shift state. Returns the length, or -1. */
static ptrdiff_t convert(iconv_t converter, struct bytes input, uint8_t *out, size_t room)
{
    char *from = (char *)input.data, *to = (char *)out;
    iconv(converter, NULL, NULL, NULL, NULL);
    if (iconv(converter, &from, &input.length, &to, &room) != 0 || iconv(converter, NULL, NULL, &to, &room) != 0)
        return -1;
    return (uint8_t *)to - out;
}

static struct character character_of(iconv_t converter, struct bytes input)
{
    struct character character = {0};
    ptrdiff_t length = convert(converter, input, character.utf8, sizeof character.utf8);
    character.length = length > 0 && (size_t)length <= TEXT_GROWTH * input.length ? (uint8_t)length : 0;
    return character;
}

static void build_doubles(struct codepage *page, iconv_t converter)
{
    uint8_t shift = SHIFT_OUT, nothing[8];
    bool shifts =
        page->space == EBCDIC_SPACE && convert(converter, (struct bytes){&shift, 1}, nothing, sizeof nothing) == 0;
    for (unsigned pair = 0x4000; pair <= UINT16_MAX; pair++) {
        const uint8_t run[] = {SHIFT_OUT, (uint8_t)(pair >> 8), (uint8_t)pair};
        if (!shifts && page->singles[run[1]].length > 0)
            continue;
        struct character character =
            character_of(converter, shifts ? (struct bytes){run, 3} : (struct bytes){run + 1, 2});
        if (character.length == 0 || run[2] < page->space)
            continue;
        if (page->doubles == NULL)
            page->doubles = g_new0(struct character, UINT16_MAX + 1);
        page->doubles[pair] = character;
        page->form = shifts ? FORM_SHIFTED : FORM_LEAD_BYTES;
    }
}

/* False unless it is laid out like EBCDIC or like ASCII. */
static bool build_tables(struct codepage *page, iconv_t converter)
{
    for (unsigned i = 0; i <= UINT8_MAX; i++) {
        uint8_t byte = (uint8_t)i;
        page->singles[i] = i == 0 ? (struct character){"\u2400", 3} : character_of(converter, (struct bytes){&byte, 1});
        page->plain[i] = page->singles[i].length == 1 ? page->singles[i].utf8[0] : NOT_PLAIN;
    }
    page->space = page->plain[EBCDIC_SPACE] == ' ' ? EBCDIC_SPACE : ' ';
    if (page->plain[page->space] != ' ' || page->plain[page->space == ' ' ? '0' : 0xF0] != '0')
        return false;
    if (g_str_equal(page->name, "UTF-8"))
        page->form = FORM_UTF8;
    else
        build_doubles(page, converter);
    return true;
}

/* The CCSID in a name such as Cp037, or 0. */
static unsigned number_in(const char *name)
{
    static const char *const prefixes[] = {"X", "EBCDIC", "IBM", "CCSID", "CP", "WINDOWS"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (g_str_has_prefix(name, prefixes[i]))
            name += strlen(prefixes[i]) + strspn(name + strlen(prefixes[i]), "-_ ");
    }
    guint64 number = 0;
    return g_ascii_string_to_unsigned(name, 10, 1, UINT16_MAX, &number, NULL) ? (unsigned)number : 0;
}

static char *usual_name(const char *name)
{
    g_autofree char *upper = g_strstrip(g_ascii_strup(name, -1));
    unsigned number = number_in(upper);
    if (number == 1208 || g_str_equal(upper, "UTF8"))
        return g_strdup("UTF-8");
    if (g_str_equal(upper, "US-ASCII"))
        return g_strdup("ASCII");
    if (g_str_equal(upper, "LATIN-1") || g_str_equal(upper, "LATIN1"))
        return g_strdup("ISO-8859-1");
    return number > 0 ? g_strdup_printf("IBM-%03u", number) : g_steal_pointer(&upper);
}

static struct codepage *load(const char *name)
{
    unsigned number = number_in(name);
    for (int attempt = 0; attempt < 2 && *name != '\0' && strchr(name, '/') == NULL; attempt++) {
        g_autofree char *iconv_name =
            number > 0 ? g_strdup_printf(attempt == 0 ? "IBM%03u" : "CP%u", number) : g_strdup(name);
        iconv_t converter = iconv_open("UTF-8", iconv_name);
        if (converter == NO_CONVERTER)
            continue;
        struct codepage page = {.name = (char *)name};
        bool usable = build_tables(&page, converter);
        iconv_close(converter);
        if (usable) {
            page.name = g_strdup(name);
            page.iconv_name = g_steal_pointer(&iconv_name);
            return g_memdup2(&page, sizeof page);
        }
    }
    return NULL;
}

const codepage *codepage_find(const char *name, struct error *err)
{
    static GMutex lock;
    static GHashTable *loaded;
    g_autofree char *usual = usual_name(name);
    g_mutex_lock(&lock);
    if (loaded == NULL)
        loaded = g_hash_table_new(g_str_hash, g_str_equal);
    struct codepage *page = g_hash_table_lookup(loaded, usual);
    if (page == NULL && (page = load(usual)) != NULL)
        g_hash_table_insert(loaded, page->name, page);
    g_mutex_unlock(&lock);
    if (page == NULL) {
        error_set(err, ERROR_CONFIG, "unknown code page \"%s\"", name);
        error_set_hint(err, "Name an EBCDIC or ASCII code page that \"iconv --list\" shows, such as IBM-037, IBM-1047, "
                            "IBM-500, IBM-1140, IBM-939 or ASCII.");
    }
    return page;
}

const char *codepage_name(const codepage *page)
{
    return page->name;
}

bool codepage_is_ebcdic(const codepage *page)
{
    return page->space == EBCDIC_SPACE;
}

uint8_t codepage_space(const codepage *page)
{
    return page->space;
}

bool codepage_encode(const codepage *page, const char *text, struct buffer *out)
{
    iconv_t converter = iconv_open(page->iconv_name, "UTF-8");
    if (converter == NO_CONVERTER)
        return false;
    size_t room = 4 * strlen(text) + 1;
    ptrdiff_t length = convert(converter, bytes_of_text(text), buffer_reserve(out, room), room);
    iconv_close(converter);
    out->length += (size_t)MAX(length, 0);
    return length >= 0;
}
