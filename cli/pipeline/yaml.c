/* Builds the tree from libyaml's events, so that depth and aliases are bounded before they cost anything. */
#include <yaml.h>

#include "cli/pipeline/node.h"

enum { MAX_DEPTH = 16, MAX_NODES = 200000, MAX_TEXT_BYTES = 32 << 20 };

struct reading {
    const char *name;
    bool numbered;
    const uint8_t *text;
    size_t length;
    yaml_parser_t parser;
    yaml_event_t event;
    GHashTable *anchors; /* name to a copy of its node */
    size_t nodes, text_bytes;
};

static char *place_of(const struct reading *in, size_t line)
{
    return in->numbered ? g_strdup_printf("%s:%zu", in->name, line + 1) : g_strdup(in->name);
}

static char *source_line(const struct reading *in, size_t line)
{
    g_autofree char *whole = g_strndup((const char *)in->text, in->length);
    g_auto(GStrv) lines = g_strsplit(whole, "\n", (int)line + 2);
    return g_strdup(line < g_strv_length(lines) ? lines[line] : "");
}

/* The line itself is never shown, as it may hold a password. */
static bool fail_syntax(const struct reading *in, struct error *err)
{
    const yaml_parser_t *parser = &in->parser;
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 0;
        for (size_t i = 0; i < MIN(parser->problem_offset, in->length); i++)
            line += in->text[i] == '\n';
        g_autofree char *place = place_of(in, line);
        error_set(err, ERROR_CONFIG, "%s: this is not UTF-8 text: %s", place, parser->problem);
        return error_set_hint(err, "Save the pipeline file as UTF-8, with no control characters.");
    }
    g_autofree char *place = place_of(in, parser->problem_mark.line);
    g_autofree char *line = source_line(in, parser->problem_mark.line);
    error_set(err, ERROR_CONFIG, "%s:%zu: not valid YAML: %s", place, parser->problem_mark.column + 1, parser->problem);
    if (parser->context != NULL)
        error_add_context(err, "%s that starts at line %zu", parser->context, parser->context_mark.line + 1);
    if (memchr(line, '\t', strspn(line, " \t")) != NULL)
        return error_set_hint(err, "This line is indented with a tab, which YAML forbids. Indent with spaces.");
    if (g_strstr_len((const char *)in->text, (gssize)in->length, NO_BREAK_SPACE) != NULL)
        return error_set_hint(err, NO_BREAK_SPACE_HINT);
    if (strstr(line, "${") != NULL && strpbrk(line, "[{") != strstr(line, "${") + 1)
        return error_set_hint(err, "Inside [...] or {...}, put quotes around a value that has ${NAME}.");
    return error_set_hint(err, "Check the indentation, put a space after each key's colon, and put quotes around a "
                               "value that starts with * %% @ or &, or holds \": \".");
}

static bool advance(struct reading *in, struct error *err)
{
    yaml_event_delete(&in->event);
    return yaml_parser_parse(&in->parser, &in->event) || fail_syntax(in, err);
}

static bool count_node(struct reading *in, const struct node *made, int depth, struct error *err)
{
    in->text_bytes += (made->text != NULL ? strlen(made->text) : 0) + (made->key != NULL ? strlen(made->key) : 0);
    if (depth > MAX_DEPTH)
        return node_fail(made, err, "settings are nested more than %d deep", MAX_DEPTH);
    if (++in->nodes > MAX_NODES || in->text_bytes > MAX_TEXT_BYTES)
        return node_fail(made, err, "with its aliases written out, the file passes the limit of %d values or %d MiB",
                         MAX_NODES, MAX_TEXT_BYTES >> 20);
    return true;
}

static struct node *copy_node(struct reading *in, const struct node *original, int depth, struct error *err)
{
    g_autoptr(node) copy = node_new(original->kind, original->key, original->place);
    copy->text = g_strdup(original->text);
    if (!count_node(in, copy, depth, err))
        return NULL;
    node_foreach (child, original) {
        struct node *child_copy = copy_node(in, child, depth + 1, err);
        if (child_copy == NULL)
            return NULL;
        g_ptr_array_add(copy->children, child_copy);
    }
    return g_steal_pointer(&copy);
}

static struct node *read_node(struct reading *in, int depth, struct error *err);

/* "<<" brings in the members of other maps that this one does not have. */
static bool merge(struct node *map, struct node *from, GHashTable *members, struct error *err)
{
    if (from->kind != NODE_LIST && from->kind != NODE_MAP)
        return node_fail(from, err, "\"<<\" takes an alias of a map");
    node_foreach (member, from) {
        if (from->kind == NODE_LIST) {
            if (!merge(map, member, members, err))
                return false;
        } else if (g_hash_table_insert(members, g_ascii_strdown(member->key, -1), member)) {
            g_ptr_array_add(map->children, member);
            *member_at = NULL;
        }
    }
    return true;
}

static struct node *read_member(struct reading *in, int depth, struct error *err)
{
    g_autoptr(node) key = read_node(in, depth, err);
    if (key == NULL)
        return NULL;
    if (key->text == NULL || *key->text == '\0') {
        node_fail(key, err, "expected a name before the colon");
        return NULL;
    }
    struct node *value = advance(in, err) ? read_node(in, depth, err) : NULL;
    if (value != NULL) {
        g_free(value->key);
        g_free(value->place);
        value->key = g_steal_pointer(&key->text);
        value->place = g_steal_pointer(&key->place);
    }
    return value;
}

static bool read_map(struct reading *in, struct node *map, int depth, struct error *err)
{
    g_autoptr(GHashTable) members = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(node) merged = node_new(NODE_LIST, NULL, map->place);
    while (advance(in, err)) {
        if (in->event.type == YAML_MAPPING_END_EVENT)
            return merge(map, merged, members, err);
        struct node *member = read_member(in, depth + 1, err);
        if (member == NULL)
            return false;
        g_ptr_array_add(strcmp(member->key, "<<") == 0 ? merged->children : map->children, member);
        g_autofree char *folded = g_ascii_strdown(member->key, -1);
        const struct node *twin = g_hash_table_lookup(members, folded);
        if (twin != NULL)
            return node_fail(member, err, "\"%.*s\" is given twice; the first is at %s",
                             (int)strcspn(member->key, ":="), member->key, twin->place);
        g_hash_table_insert(members, g_steal_pointer(&folded), member);
    }
    return false;
}

static bool read_list(struct reading *in, struct node *list, int depth, struct error *err)
{
    while (advance(in, err)) {
        if (in->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        struct node *entry = read_node(in, depth + 1, err);
        if (entry == NULL)
            return false;
        g_ptr_array_add(list->children, entry);
    }
    return false;
}

/* A null keeps its text, so that a field may be named NULL. */
static bool read_scalar(const struct reading *in, struct node *scalar, struct error *err)
{
    const char *text = (const char *)in->event.data.scalar.value;
    const char *tag = (const char *)in->event.data.scalar.tag;
    if (strlen(text) != in->event.data.scalar.length)
        return node_fail(scalar, err, "a value cannot hold a NUL character; write raw bytes as X'00'");
    if (tag != NULL && !g_str_has_prefix(tag, "tag:yaml.org,"))
        return node_fail(scalar, err, "a value that starts with \"!\" needs quotes");
    bool is_null = in->event.data.scalar.plain_implicit &&
                   (*text == '\0' || strcmp(text, "~") == 0 || g_ascii_strcasecmp(text, "null") == 0);
    scalar->kind = is_null ? NODE_NULL : NODE_TEXT;
    scalar->text = g_strdup(text);
    return true;
}

static char *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return g_strdup((const char *)event->data.scalar.anchor);
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return g_strdup((const char *)event->data.sequence_start.anchor);
    return g_strdup((const char *)event->data.mapping_start.anchor);
}

static struct node *read_node(struct reading *in, int depth, struct error *err)
{
    yaml_event_type_t type = in->event.type;
    g_autofree char *place = place_of(in, in->event.start_mark.line);
    g_autoptr(node) made = node_new(type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAP, NULL, place);
    if (type == YAML_ALIAS_EVENT) {
        const struct node *original = g_hash_table_lookup(in->anchors, in->event.data.alias.anchor);
        if (original != NULL)
            return copy_node(in, original, depth, err);
        node_fail(made, err, "this alias has no anchor before it; a value that starts with \"*\" needs quotes");
        return NULL;
    }
    g_autofree char *anchor = anchor_of(&in->event);
    if ((type == YAML_SCALAR_EVENT && !read_scalar(in, made, err)) || !count_node(in, made, depth, err) ||
        (type == YAML_SEQUENCE_START_EVENT && !read_list(in, made, depth, err)) ||
        (type == YAML_MAPPING_START_EVENT && !read_map(in, made, depth, err)))
        return NULL;
    if (anchor != NULL) {
        struct node *copy = copy_node(in, made, depth, err);
        if (copy == NULL)
            return NULL;
        g_hash_table_insert(in->anchors, g_steal_pointer(&anchor), copy);
    }
    return g_steal_pointer(&made);
}

static struct node *read_documents(struct reading *in, struct error *err)
{
    g_autoptr(node) root = node_new(NODE_NULL, NULL, in->name);
    while (advance(in, err)) {
        if (in->event.type == YAML_STREAM_END_EVENT)
            return g_steal_pointer(&root);
        if (in->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        g_autoptr(node) document = advance(in, err) ? read_node(in, 0, err) : NULL;
        if (document == NULL)
            return NULL;
        if (document->kind == NODE_NULL)
            continue;
        if (root->kind != NODE_NULL) {
            node_fail(document, err, "a second YAML document starts here; a file describes one pipeline");
            return NULL;
        }
        node_free(root);
        root = g_steal_pointer(&document);
    }
    return NULL;
}

struct node *node_parse_yaml(const char *name, bool numbered, const uint8_t *text, size_t length, struct error *err)
{
    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)node_free);
    struct reading in = {.name = name, .numbered = numbered, .text = text, .length = length, .anchors = anchors};
    yaml_parser_initialize(&in.parser);
    yaml_parser_set_input_string(&in.parser, text, length);
    struct node *root = read_documents(&in, err);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    return root;
}
