/* The status page: one document with no script, which loads nothing. Pure.
 *
 * It is open to anyone who can reach the port. So it has no address of a server and no error's text, either of which
 * may hold a credential or bytes of a record: only names from the pipeline file and its copybooks, and figures. */
#pragma once
#include "cli/pipeline.h"
#include "cli/watch/health.h"
#include "cli/watch/history.h"

struct page_subject {
    const struct pipeline *loaded;
    const struct duties *own;
    const json_t *report; /* from lag_report; NULL before the first */
    const json_t *books;  /* from inspector_read; may be NULL */
    const struct history *past;
};

GString *page_render(const struct page_subject *shown);
