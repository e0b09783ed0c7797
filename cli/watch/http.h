/* A small read-only HTTP server, on a thread of its own. No client can make it wait, or use much of the machine. */
#pragma once
#include "base/error.h"

struct http_answer {
    unsigned status;
    const char *type;
    GBytes *body; /* the server releases it */
};

/* Called on the server's thread, for GET and HEAD. */
typedef struct http_answer (*http_handler)(void *context, const char *path);

typedef struct http_server http_server;

/* `address` is PORT on loopback, HOST:PORT, [IPV6]:PORT, or :PORT on every interface. Port 0 is any free one. */
http_server *http_start(const char *address, http_handler handle, void *context, struct error *err);
void http_stop(http_server *server); /* accepts NULL */
/* As http://127.0.0.1:9464/ */
const char *http_url(const http_server *server);

/* One line of plain text. */
struct http_answer http_plain(unsigned status, const char *text);
