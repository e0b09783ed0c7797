#include "base/error.h"

#include <string.h>

/* A cut may fall inside a character, and the text goes into JSON. */
G_GNUC_PRINTF(3, 0) static void format_into(char *text, size_t size, const char *format, va_list arguments)
{
    g_autofree char *whole = g_strdup_vprintf(format, arguments);
    g_autofree char *valid = g_utf8_make_valid(whole, -1);
    const char *end = NULL;
    g_strlcpy(text, valid, size);
    g_utf8_validate(text, -1, &end);
    text[end - text] = '\0';
}

bool error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_into(err->cause, sizeof err->cause, format, arguments);
    va_end(arguments);
    err->kind = kind;
    err->context[0] = '\0';
    err->field[0] = '\0';
    err->hint[0] = '\0';
    return false;
}

bool error_add_context(struct error *err, const char *format, ...)
{
    size_t used = strlen(err->context);
    if (used + 2 >= sizeof err->context)
        return false;
    if (used > 0)
        err->context[used++] = '\n';
    va_list arguments;
    va_start(arguments, format);
    format_into(err->context + used, sizeof err->context - used, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_hint(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_into(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
    return false;
}

int error_exit_code(const struct error *err)
{
    switch (err->kind) {
    case ERROR_CONFIG:
        return 2;
    case ERROR_DATA:
        return 3;
    case ERROR_DAMAGED:
        return 4;
    case ERROR_NO:
        return 5;
    default:
        return 1;
    }
}
