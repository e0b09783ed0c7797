/* Carries out COPY, EXEC SQL INCLUDE and REPLACE on text words, within a budget that stops any blow-up. */
#include "base/user_input.h"
#include "schema/cobol/tokens.h"

#define COPY_CHARGE 1024 /* bytes of the budget, so that copying empty members ends too */
#define MAX_COMPARISONS 50000000

struct preprocessor {
    char *const *copy_paths;
    GStringChunk *strings;
    const char *open_files[COPYBOOK_MAX_COPY_DEPTH + 1];
    size_t depth, bytes, comparisons;
};

struct span {
    const struct token *first;
    size_t count;
};

struct replacement {
    struct span from, to;
    bool leading, trailing; /* part of one word */
};

static const struct token *tokens_of(const GArray *tokens)
{
    return (const struct token *)(const void *)tokens->data;
}

static void append_end(GArray *tokens, const char *file)
{
    struct token end = {.text = "the end of the file", .at = {file, 1, 1}, .kind = TOKEN_END};
    if (tokens->len > 0)
        end.at = tokens_of(tokens)[tokens->len - 1].at;
    g_array_append_val(tokens, end);
}

static bool charge(struct preprocessor *state, size_t bytes, struct position at, struct error *err)
{
    state->bytes += bytes;
    return state->bytes <= COPYBOOK_MAX_BYTES ||
           cobol_fail(err, at, "the copybook, with all that it copies, passes the limit of %d MiB",
                      COPYBOOK_MAX_BYTES >> 20);
}

static bool parse_operand(const struct token **cursor, struct span *operand, struct error *err)
{
    const struct token *start = *cursor, *at = start + 1;
    if (start->kind == TOKEN_PSEUDO_TEXT) {
        for (; at->kind != TOKEN_PSEUDO_TEXT; at++) {
            if (at->kind == TOKEN_END)
                return cobol_fail(err, start->at, "this == is never closed");
        }
        *operand = (struct span){start + 1, (size_t)(at - start - 1)};
        *cursor = at + 1;
        return true;
    }
    if (start->kind != TOKEN_WORD && start->kind != TOKEN_LITERAL)
        return cobol_fail(err, start->at, "expected a word, a literal or ==text==, but found %s", start->text);
    while ((at->kind == TOKEN_WORD && at->attached) || (token_is(at, "OF IN") && at[1].kind == TOKEN_WORD))
        at += at->attached ? 1 : 2;
    *operand = (struct span){start, (size_t)(at - start)};
    *cursor = at;
    return true;
}

/* Reads pairs of operands up to the statement's period. */
static bool parse_replacements(const struct token **cursor, GArray *replacements, struct error *err)
{
    while ((*cursor)->kind != TOKEN_PERIOD) {
        const struct token *start = *cursor;
        struct replacement pair = {.leading = token_is(start, "LEADING"), .trailing = token_is(start, "TRAILING")};
        *cursor += pair.leading || pair.trailing;
        if (!parse_operand(cursor, &pair.from, err))
            return false;
        if (!token_is(*cursor, "BY"))
            return cobol_fail(err, (*cursor)->at, "expected BY, but found %s", (*cursor)->text);
        ++*cursor;
        if (!parse_operand(cursor, &pair.to, err))
            return false;
        if (pair.from.count == 0)
            return cobol_fail(err, start->at, "the text to replace is empty");
        if ((pair.leading || pair.trailing) && (pair.from.count > 1 || pair.to.count > 1))
            return cobol_fail(err, start->at, "%s replaces part of one word by one word or none", start->text);
        g_array_append_val(replacements, pair);
    }
    return true;
}

static bool matches(struct preprocessor *state, const struct replacement *pair, struct span text)
{
    state->comparisons++;
    if (pair->leading || pair->trailing)
        return text.first->kind == TOKEN_WORD &&
               (pair->leading ? g_str_has_prefix : g_str_has_suffix)(text.first->text, pair->from.first->text);
    for (size_t i = 0; i < pair->from.count; i++, state->comparisons++) {
        if (i == text.count || strcmp(pair->from.first[i].text, text.first[i].text) != 0)
            return false;
    }
    return true;
}

static bool substitute(struct preprocessor *state, const struct replacement *pair, struct token old, GArray *out,
                       struct error *err)
{
    if (pair->leading || pair->trailing) {
        const char *part = pair->to.count > 0 ? pair->to.first->text : "";
        size_t cut = strlen(pair->from.first->text);
        g_autofree char *kept = g_strndup(old.text + (pair->leading ? cut : 0), strlen(old.text) - cut);
        g_autofree char *word = pair->leading ? g_strconcat(part, kept, NULL) : g_strconcat(kept, part, NULL);
        old.text = g_string_chunk_insert(state->strings, word);
        if (*word != '\0')
            g_array_append_val(out, old);
        return charge(state, strlen(part), old.at, err);
    }
    /* Where nothing replaces it, an empty word keeps the space that came before. */
    if (pair->to.count == 0) {
        struct token nothing = {"", old.at, TOKEN_WORD, old.attached};
        g_array_append_val(out, nothing);
    }
    for (size_t i = 0; i < pair->to.count; i++) {
        struct token token = pair->to.first[i];
        token.at = old.at;
        token.attached = i == 0 ? old.attached : token.attached;
        g_array_append_val(out, token);
        if (!charge(state, strlen(token.text), old.at, err))
            return false;
    }
    return true;
}

static bool append_replaced(struct preprocessor *state, struct span text, const GArray *replacements, GArray *out,
                            struct error *err)
{
    while (text.count > 0) {
        const struct replacement *found = NULL;
        for (size_t i = 0; i < replacements->len && found == NULL; i++) {
            const struct replacement *pair = &g_array_index(replacements, struct replacement, i);
            found = matches(state, pair, text) ? pair : NULL;
        }
        if (state->comparisons > MAX_COMPARISONS)
            return cobol_fail(err, text.first->at, "replacing text passes the limit of %d comparisons",
                              MAX_COMPARISONS);
        if (found == NULL)
            g_array_append_vals(out, text.first, 1);
        else if (!substitute(state, found, *text.first, out, err))
            return false;
        size_t used = found != NULL ? found->from.count : 1;
        text = (struct span){text.first + used, text.count - used};
    }
    return true;
}

static char *find_in_folder(const char *folder, const char *member)
{
    static const char *const endings[] = {".cpy", ".CPY", "", ".copy", ".COPY", ".cbl", ".CBL", ".cob", ".COB"};
    g_autofree char *lower = g_ascii_strdown(member, -1);
    g_autofree char *upper = g_ascii_strup(member, -1);
    const char *const spellings[] = {member, lower, upper};
    for (size_t i = 0; i < G_N_ELEMENTS(endings) * G_N_ELEMENTS(spellings); i++) {
        g_autofree char *name =
            g_strconcat(spellings[i % G_N_ELEMENTS(spellings)], endings[i / G_N_ELEMENTS(spellings)], NULL);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    /* Words have lost their letter case, which a file's name may have kept. */
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    g_autofree char *wanted = g_strconcat(member, endings[0], NULL);
    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;) {
        if (g_ascii_strcasecmp(name, wanted) == 0)
            return g_build_filename(folder, name, NULL);
    }
    return NULL;
}

static char *unquoted(const struct token *token)
{
    size_t length = strlen(token->text);
    return token->kind == TOKEN_LITERAL && length >= 2 ? g_strndup(token->text + 1, length - 2) : g_strdup(token->text);
}

static char *find_member(const struct preprocessor *state, const char *folder, const struct token *name,
                         const struct token *library)
{
    g_autofree char *member = unquoted(name);
    g_autofree char *subfolder = library != NULL ? unquoted(library) : NULL;
    g_autofree char *in_library = library != NULL ? g_build_filename(subfolder, member, NULL) : NULL;
    char *const *next = state->copy_paths;
    for (;; folder = *next++) {
        char *path = folder != NULL && in_library != NULL ? find_in_folder(folder, in_library) : NULL;
        if (path == NULL && folder != NULL)
            path = find_in_folder(folder, member);
        if (path != NULL || next == NULL || *next == NULL)
            return path;
    }
}

static bool expand(struct preprocessor *state, const char *file, struct bytes source, const char *folder, GArray *out,
                   struct error *err);

static bool include(struct preprocessor *state, const char *folder, const struct token *name,
                    const struct token *library, GArray *out, struct error *err)
{
    if (name->kind != TOKEN_WORD && name->kind != TOKEN_LITERAL)
        return cobol_fail(err, name->at, "expected a copybook's name, but found %s", name->text);
    g_autofree char *path = find_member(state, folder, name, library);
    if (path == NULL) {
        cobol_fail(err, name->at, "cannot find copybook %s", name->text);
        return error_set_hint(err, "Put it, with no ending or with .cpy, .copy, .cbl or .cob, beside the copybook that "
                                   "copies it or in a folder of the copy path.");
    }
    for (size_t i = 0; i < state->depth; i++) {
        if (strcmp(state->open_files[i], path) == 0)
            return cobol_fail(err, name->at, "copybook %s copies itself, in a cycle", name->text);
    }
    if (state->depth > COPYBOOK_MAX_COPY_DEPTH)
        return cobol_fail(err, name->at, "COPY nests deeper than the limit of %d", COPYBOOK_MAX_COPY_DEPTH);
    g_auto(buffer) source = {0};
    g_autofree char *its_folder = g_path_get_dirname(path);
    if (!charge(state, COPY_CHARGE, name->at, err))
        return false;
    return (user_file_read("copybook", path, COPYBOOK_MAX_BYTES, &source, err) &&
            expand(state, path, buffer_bytes(&source), its_folder, out, err)) ||
           error_add_context(err, "copied at %s:%d", name->at.file, name->at.line);
}

static bool expand_copy(struct preprocessor *state, const char *folder, const struct token **cursor, GArray *out,
                        struct error *err)
{
    const struct token *name = *cursor + 1, *library = NULL, *at = name + (name->kind != TOKEN_END);
    if (token_is(at, "OF IN") && at[1].kind != TOKEN_END) {
        library = at + 1;
        at += 2;
    }
    at += token_is(at, "SUPPRESS");
    g_autoptr(GArray) replacements = g_array_new(FALSE, FALSE, sizeof(struct replacement));
    if (token_is(at, "REPLACING")) {
        at++;
        if (!parse_replacements(&at, replacements, err))
            return false;
    }
    if (at->kind != TOKEN_PERIOD)
        return cobol_fail(err, at->at, "expected the period that ends COPY, but found %s", at->text);
    *cursor = at + 1;
    g_autoptr(GArray) copied = g_array_new(FALSE, FALSE, sizeof(struct token));
    return include(state, folder, name, library, copied, err) &&
           append_replaced(state, (struct span){tokens_of(copied), copied->len}, replacements, out, err);
}

/* Of embedded SQL, only INCLUDE bears on a layout. */
static bool expand_exec(struct preprocessor *state, const char *folder, const struct token **cursor, GArray *out,
                        struct error *err)
{
    const struct token *start = *cursor, *at = start;
    for (; !token_is(at, "END-EXEC"); at++) {
        if (at->kind == TOKEN_END)
            return cobol_fail(err, start->at, "this EXEC has no END-EXEC");
    }
    *cursor = at + 1 + (at[1].kind == TOKEN_PERIOD);
    if (!token_is(start + 2, "INCLUDE") || token_is(start + 3, "SQLCA SQLDA"))
        return true;
    return include(state, folder, start + 3, NULL, out, err);
}

static bool expand(struct preprocessor *state, const char *file, struct bytes source, const char *folder, GArray *out,
                   struct error *err)
{
    file = g_string_chunk_insert_const(state->strings, file);
    if (!charge(state, source.length, (struct position){file, 1, 1}, err))
        return false;
    g_autoptr(GArray) tokens = cobol_tokenize(file, source, state->strings, err);
    if (tokens == NULL)
        return false;
    append_end(tokens, file);
    state->open_files[state->depth++] = file;
    bool ok = true;
    for (const struct token *at = tokens_of(tokens); ok && at->kind != TOKEN_END;) {
        if (token_is(at, "COPY") && !at->attached && !at[1].attached)
            ok = expand_copy(state, folder, &at, out, err);
        else if (token_is(at, "++INCLUDE -INC") && !at->attached && at[1].kind != TOKEN_END) /* Panvalet, Librarian */
            ok = include(state, folder, (at += 2) - 1, NULL, out, err);
        else if (token_is(at, "EXEC") && token_is(at + 1, "SQL"))
            ok = expand_exec(state, folder, &at, out, err);
        else
            g_array_append_vals(out, at++, 1);
    }
    state->depth--;
    return ok;
}

static bool starts_replace(const struct token *at)
{
    return token_is(at, "REPLACE") && (at[1].kind == TOKEN_PSEUDO_TEXT || token_is(at + 1, "OFF LEADING TRAILING"));
}

/* Each REPLACE holds until the next. */
static bool apply_replace_statements(struct preprocessor *state, const struct token *at, GArray *out, struct error *err)
{
    g_autoptr(GArray) replacements = g_array_new(FALSE, FALSE, sizeof(struct replacement));
    for (;;) {
        const struct token *start = at;
        while (at->kind != TOKEN_END && !starts_replace(at))
            at++;
        if (!append_replaced(state, (struct span){start, (size_t)(at - start)}, replacements, out, err))
            return false;
        if (at->kind == TOKEN_END)
            return true;
        g_array_set_size(replacements, 0);
        at += token_is(at + 1, "OFF") ? 2 : 1;
        if (!parse_replacements(&at, replacements, err))
            return false;
        at++;
    }
}

static void join_attached_words(GArray *tokens, GStringChunk *strings)
{
    g_autoptr(GString) word = g_string_new(NULL);
    const struct token *all = tokens_of(tokens);
    guint kept = 0;
    for (guint i = 0; i < tokens->len;) {
        struct token token = all[i++];
        g_string_assign(word, token.text);
        for (; token.kind == TOKEN_WORD && i < tokens->len && all[i].kind == TOKEN_WORD && all[i].attached; i++)
            g_string_append(word, all[i].text);
        token.text = g_string_chunk_insert(strings, word->str);
        if (word->len > 0)
            g_array_index(tokens, struct token, kept++) = token;
    }
    g_array_set_size(tokens, kept);
}

GArray *cobol_preprocess(const char *file, struct bytes source, const char *folder, char *const *copy_paths,
                         GStringChunk *strings, struct error *err)
{
    struct preprocessor state = {.copy_paths = copy_paths, .strings = strings};
    g_autoptr(GArray) copied = g_array_new(FALSE, FALSE, sizeof(struct token));
    g_autoptr(GArray) tokens = g_array_new(FALSE, FALSE, sizeof(struct token));
    if (!expand(&state, file, source, folder, copied, err))
        return NULL;
    append_end(copied, file);
    if (!apply_replace_statements(&state, tokens_of(copied), tokens, err))
        return NULL;
    join_attached_words(tokens, strings);
    append_end(tokens, file);
    return g_steal_pointer(&tokens);
}
