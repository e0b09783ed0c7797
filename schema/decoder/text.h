/* Text to UTF-8. Trailing spaces and low-values are dropped. Any other low-value becomes U+2400, which no code page's
 * own character does, so nothing is lost and no target meets a NUL. */
#pragma once
#include "schema/codepage.h"

#define TEXT_GROWTH 3 /* bytes of UTF-8 for a byte of input, at most */
#define TEXT_SLACK 32 /* bytes that a conversion may write past its result */
#define SHIFT_OUT 0x0E
#define SHIFT_IN 0x0F
#define NOT_PLAIN 0x80

struct character {
    uint8_t utf8[7];
    uint8_t length; /* 0 if the code page has no such character */
};

enum codepage_form {
    FORM_SINGLE_BYTE,
    FORM_SHIFTED,    /* EBCDIC with double-byte runs between shift codes */
    FORM_LEAD_BYTES, /* such as Shift-JIS */
    FORM_UTF8,
};

struct codepage {
    char *name, *iconv_name;
    enum codepage_form form;
    uint8_t space;
    uint8_t plain[256]; /* the ASCII character that a byte is, or NOT_PLAIN */
    struct character singles[256];
    struct character *doubles; /* 65,536 of them, or NULL */
};

/* Writes `text` at `out` and returns the end, or NULL if it is not valid. Bytes up to `readable` may be read. */
typedef uint8_t *text_converter(const codepage *page, struct bytes text, const uint8_t *readable, uint8_t *out);

text_converter text_from_codepage, text_from_double_bytes, text_from_utf16, text_from_utf8;

/* What this processor runs fastest in the place of text_from_codepage. */
text_converter *text_fastest_converter(const codepage *page);
