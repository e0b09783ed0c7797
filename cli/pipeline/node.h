/* A pipeline file as a tree, in which every part knows where it was written. */
#pragma once
#include "base/bytes.h"
#include "base/error.h"

#define NO_BREAK_SPACE "\xC2\xA0"
#define NO_BREAK_SPACE_HINT "The file has no-break spaces, as text pasted from a page may. Make them plain spaces."

enum node_kind { NODE_NULL, NODE_TEXT, NODE_LIST, NODE_MAP };

typedef struct node {
    enum node_kind kind;
    char *key;           /* of a map's member; otherwise NULL */
    char *text;          /* NODE_TEXT. It may be a password: show it only where that cannot be */
    GPtrArray *children; /* never NULL */
    char *place;         /* "FILE:LINE" or "--set a.b" */
    bool is_literal;     /* from the command line, where the shell has already expanded variables */
} node;

struct node *node_new(enum node_kind kind, const char *key, const char *place);
void node_free(struct node *tree); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(node, node_free)

/* These accept NULL, which has no children. */
size_t node_count(const struct node *parent);
struct node **node_children(const struct node *parent);
#define node_foreach(child, parent)                                                                                    \
    for (struct node *child = NULL, **child##_at = node_children(parent),                                              \
                     **child##_end = child##_at + node_count(parent);                                                  \
         child##_at < child##_end && (child = *child##_at) != NULL; child##_at++)

/* In any letter case. NULL if `map` is NULL or has no such member. */
struct node *node_member(const struct node *map, const char *key);
/* A member's text, or NULL. */
const char *node_text(const struct node *map, const char *key);

/* Sets an ERROR_CONFIG that starts with the node's place. Returns false. */
bool node_fail(const struct node *at, struct error *err, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Reads one YAML document. `name` is for messages; with `numbered`, places have line numbers. */
struct node *node_parse_yaml(const char *name, bool numbered, const uint8_t *text, size_t length, struct error *err);
