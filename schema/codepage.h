/* Code pages, with their tables built from iconv. A code page never changes and lasts as long as the process. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

#define CODEPAGE_DEFAULT "IBM-037"

typedef struct codepage codepage;

/* Takes the usual spellings in any letter case: 37, 037, cp037, IBM-037, Cp1047, IBM-939, ASCII, UTF-8, ISO-8859-1.
 * Thread-safe. Fails with ERROR_CONFIG. */
const codepage *codepage_find(const char *name, struct error *err);

/* One spelling for each code page, such as IBM-037. */
const char *codepage_name(const codepage *page);
bool codepage_is_ebcdic(const codepage *page);
uint8_t codepage_space(const codepage *page);

/* Appends UTF-8 `text` in the code page. False if it has a character that the code page lacks. */
bool codepage_encode(const codepage *page, const char *text, struct buffer *out);
