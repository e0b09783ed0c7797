/* PICTURE strings. */
#pragma once
#include "schema/layout.h"

#define PICTURE_MAX_EDITED 255 /* character positions */

struct picture {
    enum item_kind kind; /* as under USAGE DISPLAY: a plain number is ITEM_ZONED */
    size_t positions;    /* characters; S, V and P take none */
    int digits, scale;
    bool is_signed;
    /* Of a number: a symbol for each position, where "." is the decimal point and "," the separator whatever the
     * program says, and "$" any currency sign. */
    char mask[PICTURE_MAX_EDITED + 1];
};

/* Returns NULL, or why `text`, in upper case, is no picture. */
const char *picture_parse(const char *text, bool decimal_comma, struct picture *picture);
