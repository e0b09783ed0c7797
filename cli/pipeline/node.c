#include "cli/pipeline/node.h"

#include <string.h>

static void free_child(gpointer child)
{
    node_free(child);
}

struct node *node_new(enum node_kind kind, const char *key, const char *place)
{
    struct node *made = g_new0(struct node, 1);
    made->kind = kind;
    made->key = g_strdup(key);
    made->place = g_strdup(place);
    made->children = g_ptr_array_new_with_free_func(free_child);
    return made;
}

void node_free(struct node *tree)
{
    if (tree == NULL)
        return;
    g_ptr_array_unref(tree->children);
    g_free(tree->key);
    g_free(tree->text);
    g_free(tree->place);
    g_free(tree);
}

size_t node_count(const struct node *parent)
{
    return parent != NULL ? parent->children->len : 0;
}

struct node **node_children(const struct node *parent)
{
    static struct node *none[] = {NULL};
    return node_count(parent) > 0 ? (struct node **)parent->children->pdata : none;
}

struct node *node_member(const struct node *map, const char *key)
{
    node_foreach (member, map) {
        if (member->key != NULL && g_ascii_strcasecmp(member->key, key) == 0)
            return member;
    }
    return NULL;
}

const char *node_text(const struct node *map, const char *key)
{
    const struct node *member = node_member(map, key);
    return member != NULL ? member->text : NULL;
}

bool node_fail(const struct node *at, struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error_set(err, ERROR_CONFIG, "%s: %s", at->place, message);
}
