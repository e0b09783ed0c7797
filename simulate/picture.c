#include "simulate/picture.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* One symbol for each character of the field: Z(3)9V9 gives ZZZ99. */
static GString *expand(const char *picture)
{
    GString *symbols = g_string_new(NULL);
    for (const char *at = picture; *at != '\0';) {
        char symbol = *at++;
        long count = 1;
        if (*at == '(') {
            char *close = NULL;
            count = strtol(at + 1, &close, 10);
            at = close + (*close == ')');
        }
        for (; count > 0 && strchr("SVP", symbol) == NULL; count--)
            g_string_append_c(symbols, symbol);
    }
    return symbols;
}

/* Writes the first of a run of $, + or -. Under $,$$9 it floats past the comma, to stand next to the first digit. */
static char *write_leading_symbol(char *at, bool negative)
{
    char symbol = *at;
    if (at[1] != '\0' && strchr(",.B/", at[1]) != NULL && at[2] == symbol && strchr(at + 2, '.') != NULL)
        *at++ = ' ';
    *at = symbol == '$' ? '$' : negative ? '-' : symbol == '+' ? '+' : ' ';
    return at;
}

char *picture_random_number(const char *picture, struct random *dice)
{
    GString *text = expand(picture);
    char *exponent = strchr(text->str, 'E');
    bool negative = random_chance(dice, 20), has_digit = false, has_sign = false, has_currency = false;
    for (char *at = text->str; *at != '\0' && at != exponent; at++) {
        bool *seen = *at == '$' ? &has_currency : *at == '+' || *at == '-' ? &has_sign : NULL;
        if (strcmp(at, "CR") == 0 || strcmp(at, "DB") == 0) {
            if (!negative)
                memset(at, ' ', 2);
            break;
        }
        if (seen != NULL && !*seen) {
            *seen = true;
            at = write_leading_symbol(at, negative);
        } else if (seen != NULL || strchr("9Z*", *at) != NULL) {
            *at = (char)(has_digit ? '0' + random_below(dice, 10) : '1' + random_below(dice, 9));
            has_digit = true;
        } else if (*at == 'B') {
            *at = ' ';
        }
    }
    if (exponent != NULL && strlen(exponent) == 4) {
        exponent[1] = exponent[1] == '+' ? '+' : ' ';
        exponent[2] = '0';
        exponent[3] = (char)('0' + random_below(dice, 10));
    }
    return g_string_free(text, false);
}
