#include "cli/pipeline/settings.h"

#include "base/user_input.h"

/* A missing space after the colon joins a value to its key, and the value may be a password. */
#define SHOWN_KEY(member) (int)strcspn((member)->key, ":="), (member)->key

static const struct setting *find_setting(const struct setting *table, const char *name)
{
    for (; table != NULL && table->name != NULL; table++) {
        if (g_ascii_strcasecmp(table->name, name) == 0)
            return table;
    }
    return NULL;
}

static bool is_one_of(const char *choices, const char *value)
{
    g_auto(GStrv) words = g_strsplit(choices != NULL ? choices : "", "|", -1);
    return g_strv_contains((const char *const *)words, value);
}

static void replace_text(struct node *value, char *text)
{
    g_free(value->text);
    value->text = text;
}

/* The section in which a misplaced key would be right, or NULL. */
static const char *find_home(const struct setting *table, const char *section, const char *name)
{
    const char *home = find_setting(table, name) != NULL ? section : NULL;
    for (; home == NULL && table->name != NULL; table++) {
        if (table->members != NULL)
            home = find_home(table->members, table->name, name);
    }
    return home;
}

static bool fail_unknown(const struct setting *table, const struct node *member, struct error *err)
{
    g_autofree char *name = g_strdup_printf("%.*s", SHOWN_KEY(member));
    const struct setting *nearest = table;
    for (const struct setting *known = table; known->name != NULL; known++) {
        if (name_distance(name, known->name) < name_distance(name, nearest->name))
            nearest = known;
    }
    node_fail(member, err, "unknown setting \"%s\"; the nearest known one is \"%s\"", name, nearest->name);
    if (strstr(member->key, NO_BREAK_SPACE) != NULL)
        return error_set_hint(err, NO_BREAK_SPACE_HINT);
    if (strcmp(name, member->key) != 0)
        return error_set_hint(err, "Write a colon and a space between a setting and its value.");
    const char *home = find_home(pipeline_settings, "", name);
    if (home != NULL)
        return error_set_hint(err, "\"%s\" belongs %s%s: check its indentation.", name,
                              *home != '\0' ? "under " : "at the top level", home);
    return error_set_hint(err, "docs/pipeline.md lists the settings.");
}

static bool check_text(const struct node *value, const char *name, struct error *err)
{
    if (value->kind == NODE_NULL)
        return node_fail(value, err, "\"%.*s\" has no value", (int)strcspn(name, ":="), name);
    return value->kind == NODE_TEXT ||
           node_fail(value, err, "\"%.*s\" takes one value, not a %s", (int)strcspn(name, ":="), name,
                     value->kind == NODE_LIST ? "list" : "map");
}

static bool check_choice(const struct setting *setting, struct node *value, struct error *err)
{
    bool is_boolean = setting->type == SETTING_BOOLEAN;
    const char *choices = is_boolean ? "true|false" : setting->choices;
    replace_text(value, g_strstrip(g_ascii_strdown(value->text, -1)));
    g_strdelimit(value->text, "_", '-');
    if (is_boolean && is_one_of("yes|on|no|off", value->text))
        replace_text(value, g_strdup(is_one_of("yes|on", value->text) ? "true" : "false"));

    if (is_one_of(choices, value->text))
        return true;
    g_autoptr(GString) shown = g_string_new(choices);
    g_string_replace(shown, "|", " or ", 0);
    return node_fail(value, err, "\"%s\" takes %s, not \"%s\"", setting->name, shown->str, value->text);
}

static bool check_scalar(const struct setting *setting, struct node *value, struct error *err)
{
    if (!check_text(value, setting->name, err))
        return false;
    if (*value->text == '\0')
        return node_fail(value, err, "\"%s\" is empty", setting->name);
    if (setting->type == SETTING_NUMBER)
        return g_ascii_string_to_signed(g_strstrip(value->text), 10, setting->least, setting->most, NULL, NULL) ||
               node_fail(value, err, "\"%s\" takes a whole number from %d to %d, not \"%s\"", setting->name,
                         setting->least, setting->most, value->text);
    return setting->type == SETTING_TEXT || check_choice(setting, value, err);
}

static bool check_list(struct node *value, const char *name, struct error *err)
{
    if (value->kind == NODE_MAP)
        return node_fail(value, err, "\"%s\" takes a list, such as [A, B], not a map", name);
    if (value->kind != NODE_LIST) {
        struct node *only = node_new(value->kind, NULL, value->place);
        only->text = g_steal_pointer(&value->text);
        g_ptr_array_add(value->children, only);
        value->kind = NODE_LIST;
    }
    node_foreach (entry, value) {
        if (entry->kind != NODE_TEXT) {
            node_fail(entry, err, "each entry of \"%.*s\" must be one value", (int)strcspn(name, ":="), name);
            return error_set_hint(err, "Put a space after a key's colon. Write a blank value as \"\".");
        }
    }
    return true;
}

static bool check_map(const struct node *value, struct error *err)
{
    return value->kind == NODE_MAP ||
           node_fail(value, err, "\"%.*s\" takes names with values, as in {name: value}", SHOWN_KEY(value));
}

static bool check_test(struct node *test, struct error *err)
{
    struct node *values = test;
    if (test->kind == NODE_MAP && (test->children->len != 1 || (values = node_member(test, "not")) == NULL))
        return node_fail(test, err, "a test of %s is a value, a list of values, or {not: either}", test->key);
    if (!check_list(values, test->key, err))
        return false;
    return values->children->len > 0 || node_fail(test, err, "the list of values for %s is empty", test->key);
}

static bool check_section(const struct setting *table, struct node *section, const char *source, struct error *err);

static bool check_member(const struct setting *setting, struct node *member, const char *source, struct error *err)
{
    if (setting->type == SETTING_PROPERTIES)
        return check_text(member, member->key, err);
    if (setting->type == SETTING_VALUES)
        return member->kind == NODE_NULL || check_text(member, member->key, err);
    if (setting->type == SETTING_TESTS)
        return check_test(member, err);
    return check_map(member, err) && check_section(setting->members, member, source, err);
}

static bool check_sections(const struct setting *setting, struct node *list, const char *source, struct error *err)
{
    if (list->kind != NODE_LIST)
        return node_fail(list, err, "\"%s\" takes a list, with a dash before each entry", setting->name);
    node_foreach (entry, list) {
        entry->key = entry->key != NULL ? entry->key : g_strdup(setting->name); /* for messages */
        if (!check_member(setting, entry, source, err))
            return false;
    }
    return true;
}

static bool check_value(const struct setting *setting, struct node *value, const char *source, struct error *err)
{
    switch (setting->type) {
    case SETTING_LIST:
        return check_list(value, setting->name, err);
    case SETTING_SECTION:
        return check_map(value, err) && check_section(setting->members, value, source, err);
    case SETTING_SECTIONS:
        return check_sections(setting, value, source, err);
    case SETTING_VALUES:
    case SETTING_PROPERTIES:
    case SETTING_TESTS:
    case SETTING_NAMED:
        if (!check_map(value, err))
            return false;
        node_foreach (member, value) {
            if (!check_member(setting, member, source, err))
                return false;
        }
        return true;
    default:
        return check_scalar(setting, value, err);
    }
}

/* With no valid source type to go by, every setting suits, and the type's own error is the one reported. */
static bool suits(const struct setting *setting, const char *source)
{
    return setting->only_for == NULL || source == NULL || strcmp(setting->only_for, source) == 0;
}

static bool fill_section(const struct setting *table, struct node *section, const char *source, struct error *err)
{
    for (const struct setting *setting = table; setting->name != NULL; setting++) {
        if (node_member(section, setting->name) != NULL)
            continue;
        if (setting->is_required && (setting->only_for == NULL || g_strcmp0(setting->only_for, source) == 0))
            return section->key == NULL
                       ? node_fail(section, err, "the pipeline lacks the setting \"%s\"", setting->name)
                       : node_fail(section, err, "\"%.*s\" lacks the setting \"%s\"", SHOWN_KEY(section),
                                   setting->name);
        if (setting->fallback != NULL) {
            struct node *value = node_new(NODE_TEXT, setting->name, section->place);
            value->text = g_strdup(setting->fallback);
            g_ptr_array_add(section->children, value);
        }
    }
    return true;
}

/* A heading whose entries are all commented out, or "--set a.b=". A lone "redact:" is more likely a slip. */
static bool is_left_out(const struct setting *setting, const struct node *value)
{
    return value->kind == NODE_NULL && (value->is_literal || setting->type >= SETTING_LIST);
}

static bool check_section(const struct setting *table, struct node *section, const char *source, struct error *err)
{
    for (guint i = 0; i < section->children->len;) {
        struct node *member = section->children->pdata[i];
        const struct setting *setting = find_setting(table, member->key);
        if (setting == NULL)
            return fail_unknown(table, member, err);
        if (is_left_out(setting, member)) {
            g_ptr_array_remove_index(section->children, i);
            continue;
        }
        if (!suits(setting, source))
            return node_fail(member, err, "\"%s\" is for a source of type %s, but this one's is %s", setting->name,
                             setting->only_for, source);
        if (!check_value(setting, member, source, err))
            return false;
        i++;
    }
    return fill_section(table, section, source, err);
}

bool settings_check(struct node *root, struct error *err)
{
    const struct setting *type_setting = find_setting(find_setting(pipeline_settings, "source")->members, "type");
    const char *type = node_text(node_member(root, "source"), "type");
    g_autofree char *source = g_ascii_strdown(type != NULL ? type : "", -1);
    return check_section(pipeline_settings, root, is_one_of(type_setting->choices, source) ? source : NULL, err);
}

/* librdkafka's property names have dots of their own. */
static char **split_path(const char *path)
{
    int depth = 0;
    g_auto(GStrv) names = g_strsplit(path, ".", -1);
    for (const struct setting *members = pipeline_settings; members != NULL && names[depth] != NULL; depth++) {
        const struct setting *setting = find_setting(members, names[depth]);
        if (setting != NULL && setting->type == SETTING_PROPERTIES)
            return g_strsplit(path, ".", depth + 2);
        members = setting != NULL && setting->type == SETTING_SECTION ? setting->members : NULL;
    }
    return g_steal_pointer(&names);
}

static struct node *parse_override(const char *text, const char *place, struct error *err)
{
    if (*text == '[' || *text == '{')
        return node_parse_yaml(place, false, (const uint8_t *)text, strlen(text), err);
    struct node *value = node_new(*text != '\0' ? NODE_TEXT : NODE_NULL, NULL, place);
    value->text = g_strdup(text);
    return value;
}

static void put_member(struct node *map, const char *key, struct node *value)
{
    struct node *old = node_member(map, key);
    guint index = map->children->len;
    value->key = g_strdup(old != NULL ? old->key : key);
    if (g_ptr_array_find(map->children, old, &index))
        g_ptr_array_remove_index(map->children, index);
    g_ptr_array_insert(map->children, (gint)index, value);
}

bool settings_override(struct node *root, const char *assignment, struct error *err)
{
    g_autofree char *path = g_strndup(assignment, strcspn(assignment, "=:"));
    g_autofree char *place = g_strconcat("--set ", path, NULL);
    g_auto(GStrv) keys = split_path(path);
    if (assignment[strlen(path)] != '=' || keys[0] == NULL || g_strv_contains((const char *const *)keys, ""))
        return error_set(err, ERROR_CONFIG, "--set takes SETTING=VALUE, such as --set source.type=ims");
    struct node *map = root;
    char **key = keys;
    for (; key[1] != NULL; key++) {
        const struct node *inner = node_member(map, *key);
        if (inner == NULL || inner->kind == NODE_NULL)
            put_member(map, *key, node_new(NODE_MAP, NULL, place));
        else if (inner->kind != NODE_MAP)
            return error_set(err, ERROR_CONFIG, "%s: \"%s\" has no settings under it", place, *key);
        map = node_member(map, *key);
    }
    struct node *value = parse_override(assignment + strlen(path) + 1, place, err);
    if (value == NULL)
        return false;
    value->is_literal = true;
    put_member(map, *key, value);
    return true;
}

int setting_number(const struct node *section, const char *name)
{
    const char *text = node_text(section, name);
    return text != NULL ? (int)g_ascii_strtoll(text, NULL, 10) : 0;
}

bool setting_is(const struct node *section, const char *name, const char *value)
{
    return g_strcmp0(node_text(section, name), value) == 0;
}
