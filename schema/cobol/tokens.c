#include "schema/cobol/tokens.h"

bool cobol_fail(struct error *err, struct position at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(err, ERROR_CONFIG, "%s:%d:%d: %s", at.file, at.line, at.column, cause);
    return false;
}

bool cobol_word_among(const char *word, const char *words)
{
    while (*words != '\0') {
        size_t length = strcspn(words, " ");
        if (strncmp(word, words, length) == 0 && word[length] == '\0')
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

static bool is_quote(char character)
{
    return character == '\'' || character == '"';
}

/* Punctuation separates only before a space; elsewhere it is part of a number or a picture. */
static bool is_separator(const char *at, const char *punctuation)
{
    return *at != '\0' && strchr(punctuation, *at) != NULL &&
           (at[1] == ' ' || at[1] == '\0' || is_quote(at[1]) || g_str_has_prefix(at + 1, "=="));
}

static const char *literal_end(const char *at)
{
    char quote = *at;
    do {
        at = strchrnul(at + 1, quote);
        at += *at != '\0';
    } while (*at == quote);
    return at;
}

static const char *word_end(const char *at)
{
    if (strchr("():", *at) != NULL)
        return at + 1;
    do
        at++;
    while (strchr(" ():'\"", *at) == NULL && !is_separator(at, ".,;") && !(at[0] == '=' && at[1] == '='));
    return at;
}

static const char *scan_token(const char *at, enum token_kind *kind)
{
    if (is_separator(at, ".")) {
        *kind = TOKEN_PERIOD;
        return at + 1;
    }
    if (at[0] == '=' && at[1] == '=') {
        *kind = TOKEN_PSEUDO_TEXT;
        return at + 2;
    }
    size_t prefix = strspn(at, "XZNGUBHxzngubh");
    *kind = prefix <= 2 && is_quote(at[prefix]) ? TOKEN_LITERAL : TOKEN_WORD;
    return *kind == TOKEN_LITERAL ? literal_end(at + prefix) : word_end(at);
}

GArray *cobol_tokenize(const char *file, struct bytes source, GStringChunk *strings, struct error *err)
{
    g_autoptr(GString) code = g_string_new(NULL);
    g_autoptr(GArray) origins = g_array_new(FALSE, FALSE, sizeof(struct code_origin));
    if (!cobol_extract_code(file, source, code, origins, err))
        return NULL;

    GArray *tokens = g_array_new(FALSE, FALSE, sizeof(struct token));
    struct code_origin here = {0};
    size_t next_origin = 0;
    for (const char *at = code->str, *last_end = NULL; *at != '\0';) {
        if (*at == ' ' || is_separator(at, ",;")) {
            at++;
            continue;
        }
        size_t start = (size_t)(at - code->str);
        while (next_origin < origins->len && g_array_index(origins, struct code_origin, next_origin).start <= start)
            here = g_array_index(origins, struct code_origin, next_origin++);
        here.at.column += (int)g_utf8_pointer_to_offset(code->str + here.start, at);
        here.start = start;

        struct token token = {.at = here.at, .attached = at == last_end};
        last_end = scan_token(at, &token.kind);
        char *text = g_string_chunk_insert_len(strings, at, last_end - at);
        for (char *letter = text; token.kind == TOKEN_WORD && *letter != '\0'; letter++)
            *letter = g_ascii_toupper(*letter);
        token.text = text;
        g_array_append_val(tokens, token);
        at = last_end;
    }
    return tokens;
}
