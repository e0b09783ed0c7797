#include "cli/pipeline/variables.h"

#include <string.h>

#include "base/user_input.h"

#define FILE_REFERENCE "${file:"
#define LARGEST_FILE (1 << 20)

struct expansion {
    const struct node *value;
    const char *folder;
    const char *at; /* what is still to be read of the value */
};

static bool fail_syntax(const struct expansion *in, struct error *err)
{
    node_fail(in->value, err, "\"${\" starts neither ${NAME}, ${NAME:-default} nor ${file:PATH}");
    return error_set_hint(err,
                          "Write \"$${\" for the two characters themselves. A default cannot hold another variable.");
}

/* Whether what goes between `before` and `after` is a URL's user or password. */
static bool is_credential(const char *before, const char *after)
{
    if (!g_regex_match_simple("^(postgres(ql)?|https?)://", before, G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return false;
    return g_regex_match_simple("[?&](ssl)?password=$", before, G_REGEX_RAW, 0) ||
           (g_regex_match_simple("^\\w+://[^/@]*$", before, G_REGEX_RAW, 0) &&
            g_regex_match_simple("^(\\$\\{[^}]*\\}|[^/@?$])*+@", after, G_REGEX_RAW, 0));
}

static void append_found(const struct expansion *in, const char *found, GString *out)
{
    if (is_credential(out->str, in->at))
        g_string_append_uri_escaped(out, found, ":", FALSE);
    else
        g_string_append(out, found);
}

static bool expand_variable(struct expansion *in, GString *out, struct error *err)
{
    const char *reference = in->at + strlen("${");
    size_t length = strspn(reference, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    const char *end = strchr(reference, '}');
    const char *fallback = g_str_has_prefix(reference + length, ":-") ? reference + length + 2 : NULL;
    if (length == 0 || end == NULL || (fallback == NULL && end != reference + length) ||
        (fallback != NULL && g_strstr_len(fallback, end - fallback, "${") != NULL))
        return fail_syntax(in, err);
    g_autofree char *name = g_strndup(reference, length);
    const char *found = g_getenv(name);
    in->at = end + 1;
    if (fallback != NULL && (found == NULL || *found == '\0')) {
        g_string_append_len(out, fallback, end - fallback);
    } else if (found != NULL) {
        append_found(in, found, out);
    } else {
        node_fail(in->value, err, "the environment variable %s is not set", name);
        return error_set_hint(err, "Set it, or give a default: ${%s:-default}.", name);
    }
    return true;
}

/* Without the byte-order mark and the last line end and blank lines that an editor adds. A space may be meant. */
static char *read_text(const char *path, struct error *err)
{
    g_auto(buffer) file = {0};
    if (!user_file_read("file", path, LARGEST_FILE, &file, err))
        return NULL;
    for (size_t end = file.length; end > 0 && g_ascii_isspace(file.data[end - 1]); end--) {
        if (file.data[end - 1] == '\n' || file.data[end - 1] == '\r')
            file.length = end - 1;
    }
    buffer_append(&file, "", 1);
    const char *text = (const char *)file.data;
    if (!g_utf8_validate_len(text, file.length - 1, NULL)) {
        error_set(err, ERROR_CONFIG, "file \"%s\" is not UTF-8 text", path);
        error_set_hint(err, "Save it as UTF-8.");
        return NULL;
    }
    text += g_str_has_prefix(text, "\uFEFF") ? strlen("\uFEFF") : 0;
    if (*text != '\0')
        return g_strdup(text);
    error_set(err, ERROR_CONFIG, "file \"%s\" is empty", path);
    return NULL;
}

static bool expand_file(struct expansion *in, GString *out, struct error *err)
{
    g_autoptr(GString) given = g_string_new(NULL);
    for (in->at += strlen(FILE_REFERENCE); *in->at != '}';) {
        if (*in->at == '\0')
            return fail_syntax(in, err);
        if (strncmp(in->at, "${", 2) != 0)
            g_string_append_c(given, *in->at++);
        else if (!expand_variable(in, given, err))
            return false;
    }
    in->at++;
    g_autofree char *path =
        g_path_is_absolute(given->str) ? g_strdup(given->str) : g_build_filename(in->folder, given->str, NULL);
    g_autofree char *text = read_text(path, err);
    if (text == NULL)
        return error_add_context(err, "named at %s", in->value->place);
    append_found(in, text, out);
    return true;
}

static bool expand_text(struct node *value, const char *folder, struct error *err)
{
    struct expansion in = {value, folder, value->text};
    g_autoptr(GString) out = g_string_new(NULL);
    while (*in.at != '\0') {
        if (strncmp(in.at, "$${", 3) == 0) {
            g_string_append(out, "${");
            in.at += 3;
        } else if (strncmp(in.at, "${", 2) != 0) {
            g_string_append_c(out, *in.at++);
        } else {
            bool is_file = strncmp(in.at, FILE_REFERENCE, strlen(FILE_REFERENCE)) == 0;
            if (!(is_file ? expand_file : expand_variable)(&in, out, err))
                return false;
        }
    }
    g_free(value->text);
    value->text = g_strdup(out->str);
    return true;
}

bool variables_expand(struct node *tree, const char *folder, struct error *err)
{
    if (tree->is_literal)
        return true;
    node_foreach (child, tree) {
        if (!variables_expand(child, folder, err))
            return false;
    }
    return tree->kind != NODE_TEXT || expand_text(tree, folder, err);
}
