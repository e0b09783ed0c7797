/* Stores values in fields as a COBOL program would. Each function fills all `item->length` bytes at `out`. */
#pragma once
#include "schema/codepage.h"
#include "schema/layout.h"
#include "simulate/random.h"

/* The ASCII characters in a code page. */
struct alphabet {
    const codepage *page;
    uint8_t letters[128];
    int accented; /* e-acute, or -1 if it is not one byte here */
};

void alphabet_init(struct alphabet *alphabet, const codepage *page);
/* Writes ASCII `text`, cut or padded with spaces to `length`. */
void alphabet_write(const struct alphabet *alphabet, const char *text, uint8_t *out, size_t length);

/* Zoned, packed or binary. */
bool field_is_number(const struct item *item);
/* How many of a number's digits can take any value, up to `most`. */
int field_free_digits(const struct item *item, int most);

void field_write_number(const struct item *item, const struct alphabet *alphabet, uint128 magnitude, bool negative,
                        uint8_t *out);
/* A value as a pipeline file spells it: a number, UTF-8 text, or X'C1F0'. */
void field_write_literal(const struct item *item, const struct alphabet *alphabet, const char *literal, uint8_t *out);

/* Any valid value. A group gets text. */
void field_write_random(const struct item *item, const struct alphabet *alphabet, struct random *dice, uint8_t *out);
void field_write_random_date(const struct item *item, const struct alphabet *alphabet, const char *format,
                             struct random *dice, uint8_t *out);
