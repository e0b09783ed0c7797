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

/* `reference` starts after "${". Returns what follows its "}", or NULL. */
static const char *expand_reference(const struct node *value, const char *reference, GString *out, struct error *err)
{
    size_t length = strspn(reference, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    const char *end = strchr(reference, '}');
    const char *fallback = g_str_has_prefix(reference + length, ":-") ? reference + length + 2 : NULL;
    if (length == 0 || end == NULL || (fallback == NULL && end != reference + length) ||
        (fallback != NULL && g_strstr_len(fallback, end - fallback, "${") != NULL)) {
        node_fail(value, err, "\"${\" starts neither ${NAME} nor ${NAME:-default}");
        error_set_hint(err, "Write \"$${\" for the two characters themselves. A default cannot hold another variable.");
        return NULL;
    }
    g_autofree char *name = g_strndup(reference, length);
    const char *found = g_getenv(name);
    if (fallback != NULL && (found == NULL || *found == '\0')) {
        g_string_append_len(out, fallback, end - fallback);
    } else if (found != NULL) {
        g_string_append(out, found);
    } else {
        node_fail(value, err, "the environment variable %s is not set", name);
        error_set_hint(err, "Set it, or give a default: ${%s:-default}.", name);
        return NULL;
    }
    return end + 1;
}

bool node_expand_variables(struct node *tree, struct error *err)
{
    if (tree->is_literal)
        return true;
    node_foreach (child, tree) {
        if (!node_expand_variables(child, err))
            return false;
    }
    if (tree->kind != NODE_TEXT)
        return true;
    g_autoptr(GString) out = g_string_new(NULL);
    for (const char *at = tree->text; *at != '\0';) {
        if (strncmp(at, "$${", 3) == 0) {
            g_string_append(out, "${");
            at += 3;
        } else if (strncmp(at, "${", 2) != 0) {
            g_string_append_c(out, *at++);
        } else if ((at = expand_reference(tree, at + 2, out, err)) == NULL) {
            return false;
        }
    }
    g_free(tree->text);
    tree->text = g_strdup(out->str);
    return true;
}
