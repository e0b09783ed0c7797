/* Errors that an operator can act on. A function that can fail returns false or NULL and fills its last parameter.
 * The lowest layer gives the cause and the hint, callers add context, and whoever handles the error logs it once. */
#pragma once
#include <glib.h>
#include <stdbool.h>

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,  /* connection, permission, disk */
    ERROR_CONFIG,  /* wrong usage, pipeline file, copybook or DBD; a request that would lose data */
    ERROR_DATA,    /* invalid data or a conflict */
    ERROR_DAMAGED, /* a log or topic is damaged or has a gap */
    ERROR_OUTAGE,  /* as ERROR_FAILED, but waiting may cure it */
    ERROR_NO,      /* the command asks a question, and the answer is no */
};

struct error {
    enum error_kind kind; /* callers branch on this, never on the text */
    char cause[1024];     /* what went wrong, in lower case */
    char context[1024];   /* where, a line each, innermost first */
    char field[128];      /* ERROR_DATA: the one field at fault, if there is one */
    char hint[768];       /* what to do about it, as full sentences; may be empty */
};

/* These three return false, so that a failing path can end in `return error_set(...)`. */

/* Starts a new error: clears the context and the hint. */
bool error_set(struct error *err, enum error_kind kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool error_add_context(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool error_set_hint(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);

int error_exit_code(const struct error *err);
