/* The grammar of a data description entry. Clauses may come in any order. */
#include "schema/cobol/entry.h"

#define MAX_NAME_BYTES 255

struct parser {
    const struct token *at;
    GStringChunk *strings;
    struct entry *entry;
    struct error *err;
};

static const struct {
    const char *words;
    enum usage usage;
} usages[] = {
    {"DISPLAY", USAGE_DISPLAY},
    {"DISPLAY-1", USAGE_DISPLAY_1},
    {"NATIONAL", USAGE_NATIONAL},
    {"UTF-8", USAGE_UTF_8},
    {"BINARY COMP COMP-0 COMP-4 COMP-5 COMPUTATIONAL COMPUTATIONAL-0 COMPUTATIONAL-4 COMPUTATIONAL-5", USAGE_BINARY},
    {"COMP-X COMPUTATIONAL-X", USAGE_BINARY_FITTED},
    {"PACKED-DECIMAL COMP-3 COMPUTATIONAL-3", USAGE_PACKED},
    {"COMP-6 COMPUTATIONAL-6", USAGE_PACKED_UNSIGNED},
    {"COMP-1 COMPUTATIONAL-1", USAGE_FLOAT_4},
    {"COMP-2 COMPUTATIONAL-2", USAGE_FLOAT_8},
    {"INDEX POINTER POINTER-32 FUNCTION-POINTER OBJECT", USAGE_ADDRESS_4},
    {"PROCEDURE-POINTER", USAGE_ADDRESS_8},
};

static enum usage usage_named(const char *word)
{
    for (size_t i = 0; i < G_N_ELEMENTS(usages); i++) {
        if (cobol_word_among(word, usages[i].words))
            return usages[i].usage;
    }
    return USAGE_UNSTATED;
}

static bool accept(struct parser *parser, const char *words)
{
    bool found = token_is(parser->at, words);
    parser->at += found;
    return found;
}

static bool expected(const struct parser *parser, const char *what)
{
    const struct token *found = parser->at;
    const char *quote = found->kind == TOKEN_END ? "" : "\"";
    return cobol_fail(parser->err, found->at, "expected %s, but found %s%.60s%s", what, quote, found->text, quote);
}

static bool is_integer(const struct token *token)
{
    return token->kind == TOKEN_WORD && token->text[strspn(token->text, "0123456789")] == '\0';
}

static bool parse_integer(struct parser *parser, size_t *value)
{
    if (!is_integer(parser->at))
        return expected(parser, "a whole number");
    guint64 written = g_ascii_strtoull(parser->at->text, NULL, 10);
    if (written > LAYOUT_MAX_LENGTH)
        return cobol_fail(parser->err, parser->at->at, "%.60s passes the limit of %d MiB for a record",
                          parser->at->text, LAYOUT_MAX_LENGTH >> 20);
    *value = written;
    parser->at++;
    return true;
}

/* A tag that no REPLACING filled in, as in :TAG:-NAME, loses its marks. */
static bool append_name(struct parser *parser, GString *name)
{
    if (parser->at->kind != TOKEN_WORD || is_integer(parser->at) || strlen(parser->at->text) > MAX_NAME_BYTES)
        return expected(parser, "a name");
    size_t start = name->len;
    for (const char *at = parser->at->text; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_isalnum(character) || strchr("-_#@$", *at) != NULL)
            g_string_append_unichar(name, g_unichar_toupper(character));
        else if (strchr(":()", *at) == NULL)
            return expected(parser, "a name of letters, digits and hyphens, in ASCII or UTF-8");
    }
    if (name->len == start)
        return expected(parser, "a name");
    parser->at++;
    return true;
}

static bool parse_name(struct parser *parser, bool qualified, const char **result)
{
    g_autoptr(GString) name = g_string_new(NULL);
    bool ok = append_name(parser, name);
    while (ok && qualified && accept(parser, "OF IN"))
        ok = append_name(parser, g_string_append(name, " OF "));
    *result = g_string_chunk_insert(parser->strings, name->str);
    return ok;
}

static bool parse_name_list(struct parser *parser)
{
    const char *name = NULL;
    do {
        if (!parse_name(parser, true, &name))
            return false;
    } while (parser->at->kind == TOKEN_WORD && !is_integer(parser->at) && !cobol_starts_clause(parser->at->text));
    return true;
}

static bool parse_redefines(struct parser *parser)
{
    return parse_name(parser, false, &parser->entry->redefines);
}

static bool parse_renames(struct parser *parser)
{
    return parse_name(parser, true, &parser->entry->renames) &&
           (!accept(parser, "THRU THROUGH") || parse_name(parser, true, &parser->entry->renames_through));
}

static bool parse_picture(struct parser *parser)
{
    accept(parser, "IS");
    if (parser->at->kind != TOKEN_WORD)
        return expected(parser, "a picture");
    parser->entry->picture_at = parser->at->at;
    g_autoptr(GString) picture = g_string_new(NULL);
    /* People leave spaces around a repetition. */
    do
        g_string_append(picture, (parser->at++)->text);
    while (parser->at->kind == TOKEN_WORD &&
           (strchr("()", parser->at->text[0]) != NULL || picture->str[picture->len - 1] == '('));
    parser->entry->picture = g_string_chunk_insert(parser->strings, picture->str);
    return true;
}

static bool parse_byte_length(struct parser *parser)
{
    accept(parser, "IS");
    return parse_integer(parser, &parser->entry->byte_length);
}

static bool parse_usage(struct parser *parser)
{
    accept(parser, "IS");
    if (parser->entry->usage != USAGE_UNSTATED)
        return cobol_fail(parser->err, parser->at->at, "this entry has two USAGE clauses");
    parser->entry->usage = usage_named(parser->at->text);
    if (parser->entry->usage == USAGE_UNSTATED)
        return expected(parser, "a usage, such as DISPLAY, COMP or COMP-3");
    if (token_is(parser->at++, "OBJECT") && accept(parser, "REFERENCE") && parser->at->kind == TOKEN_WORD &&
        !cobol_starts_clause(parser->at->text))
        parser->at++;
    accept(parser, "NATIVE");
    return true;
}

static bool parse_sign(struct parser *parser)
{
    if (token_is(parser->at - 1, "SIGN")) {
        accept(parser, "IS");
        if (!accept(parser, "LEADING TRAILING"))
            return expected(parser, "LEADING or TRAILING");
    }
    parser->entry->has_sign_clause = true;
    parser->entry->sign_leading = token_is(parser->at - 1, "LEADING");
    parser->entry->sign_separate = accept(parser, "SEPARATE");
    accept(parser, "CHARACTER");
    return true;
}

static bool parse_occurs(struct parser *parser)
{
    struct entry *entry = parser->entry;
    struct position at = parser->at->at;
    if (parser->at->kind != TOKEN_END && token_is(parser->at + 1, "TO")) {
        if (!parse_integer(parser, &entry->occurs_min))
            return false;
        parser->at++;
    }
    entry->unbounded = accept(parser, "UNBOUNDED");
    if (entry->unbounded)
        entry->occurs_max = MAX(entry->occurs_min, 1);
    else if (!parse_integer(parser, &entry->occurs_max))
        return false;
    accept(parser, "TIMES");
    if (entry->occurs_max == 0 || entry->occurs_min > entry->occurs_max)
        return cobol_fail(parser->err, at, "a table's greatest size must be above 0, and not below its least");
    return true;
}

static bool parse_depending(struct parser *parser)
{
    accept(parser, "ON");
    return parse_name(parser, true, &parser->entry->depends_on);
}

static bool parse_table_names(struct parser *parser)
{
    accept(parser, "KEY BY");
    accept(parser, "IS ARE");
    return parse_name_list(parser);
}

static bool is_literal(const struct token *token)
{
    return token->kind == TOKEN_LITERAL ||
           (token->kind == TOKEN_WORD && token->text[strspn(token->text, "0123456789+-.,E")] == '\0' &&
            strpbrk(token->text, "0123456789") != NULL) ||
           token_is(token, "ZERO ZEROS ZEROES SPACE SPACES HIGH-VALUE HIGH-VALUES LOW-VALUE LOW-VALUES QUOTE QUOTES "
                           "NULL NULLS");
}

static bool parse_literal(struct parser *parser)
{
    do {
        accept(parser, "ALL");
        if (!is_literal(parser->at))
            return expected(parser, "a literal");
        parser->at++;
    } while (accept(parser, "&"));
    return true;
}

/* Values are checked and dropped: they never override a record's data. */
static bool parse_value(struct parser *parser)
{
    accept(parser, "IS ARE");
    bool is_list = parser->entry->level == LEVEL_CONDITION;
    do {
        if (!parse_literal(parser))
            return false;
    } while (is_list && (accept(parser, "THRU THROUGH") || is_literal(parser->at) || token_is(parser->at, "ALL")));
    if (!is_list || !token_is(parser->at, "WHEN SET TO FALSE"))
        return true;
    while (accept(parser, "WHEN SET TO FALSE IS"))
        continue;
    return parse_literal(parser);
}

static bool parse_synchronized(struct parser *parser)
{
    accept(parser, "LEFT RIGHT");
    parser->entry->synchronized = true;
    return true;
}

static bool parse_justified(struct parser *parser)
{
    accept(parser, "RIGHT");
    return true;
}

static bool parse_blank(struct parser *parser)
{
    accept(parser, "WHEN");
    parser->entry->blank_when_zero = true;
    return accept(parser, "ZERO ZEROS ZEROES") || expected(parser, "ZERO");
}

static bool parse_date_format(struct parser *parser)
{
    if (!accept(parser, "FORMAT"))
        return expected(parser, "FORMAT");
    accept(parser, "IS");
    const char *pattern = NULL;
    return parse_name(parser, false, &pattern);
}

static bool refuse_dynamic(struct parser *parser)
{
    return cobol_fail(parser->err, parser->at[-1].at, "an item of DYNAMIC LENGTH is not stored in its record");
}

static const struct clause {
    const char *words;
    bool (*parse)(struct parser *parser); /* called after the first word; NULL if that is all */
    bool repeats;
} clauses[] = {
    {"PIC PICTURE", parse_picture, false},
    {"VALUE VALUES", parse_value, false},
    {"USAGE GROUP-USAGE", parse_usage, false},
    {"REDEFINES", parse_redefines, false},
    {"RENAMES", parse_renames, false},
    {"OCCURS", parse_occurs, false},
    {"DEPENDING", parse_depending, false},
    {"ASCENDING DESCENDING INDEXED", parse_table_names, true},
    {"SIGN LEADING TRAILING", parse_sign, false},
    {"SYNC SYNCHRONIZED SYNCHRONISED", parse_synchronized, false},
    {"JUST JUSTIFIED", parse_justified, false},
    {"BLANK", parse_blank, false},
    {"BYTE-LENGTH", parse_byte_length, false},
    {"DATE", parse_date_format, false},
    {"DYNAMIC", refuse_dynamic, false},
    {"IS EXTERNAL GLOBAL VOLATILE", NULL, true},
};

static const struct clause *clause_named(const char *word)
{
    for (size_t i = 0; i < G_N_ELEMENTS(clauses); i++) {
        if (cobol_word_among(word, clauses[i].words))
            return &clauses[i];
    }
    return NULL;
}

bool cobol_starts_clause(const char *word)
{
    return clause_named(word) != NULL || usage_named(word) != USAGE_UNSTATED;
}

/* Copybooks from other compilers use reserved words as names, so the word after decides. */
static bool is_nameless(const struct token *at)
{
    if (at->kind != TOKEN_WORD || token_is(at, "PIC PICTURE REDEFINES OCCURS"))
        return true;
    enum usage usage = usage_named(at->text);
    if (usage >= USAGE_BINARY && usage <= USAGE_FLOAT_8)
        return true;
    return (token_is(at, "USAGE") && (token_is(at + 1, "IS") || usage_named(at[1].text) != USAGE_UNSTATED)) ||
           (token_is(at, "VALUE") && (token_is(at + 1, "IS ALL") || is_literal(at + 1))) ||
           (token_is(at, "SIGN") && token_is(at + 1, "IS LEADING TRAILING"));
}

static bool parse_clauses(struct parser *parser)
{
    bool seen[G_N_ELEMENTS(clauses)] = {false};
    while (parser->at->kind != TOKEN_PERIOD) {
        const struct token *word = parser->at;
        if (usage_named(word->text) != USAGE_UNSTATED) {
            if (!parse_usage(parser))
                return false;
            continue;
        }
        const struct clause *clause = clause_named(word->text);
        if (clause == NULL) {
            expected(parser, "a clause or the period that ends the entry");
            if (is_integer(word) || word->kind == TOKEN_END)
                error_set_hint(parser->err, "The entry on line %d may lack its period.", parser->entry->at.line);
            return false;
        }
        if (seen[clause - clauses] && !clause->repeats)
            return cobol_fail(parser->err, word->at, "this entry has two %s clauses", word->text);
        seen[clause - clauses] = true;
        parser->at++;
        if (clause->parse != NULL && !clause->parse(parser))
            return false;
    }
    return true;
}

static bool check_entry(const struct entry *entry, struct error *err)
{
    if ((entry->level == LEVEL_RENAMES) != (entry->renames != NULL))
        return cobol_fail(err, entry->at, "RENAMES and level 66 go only with each other");
    if (entry->depends_on != NULL && entry->occurs_max == 0)
        return cobol_fail(err, entry->at, "DEPENDING ON needs an OCCURS clause");
    if (entry->depends_on == NULL &&
        (entry->unbounded || (entry->occurs_min > 0 && entry->occurs_min < entry->occurs_max)))
        return cobol_fail(err, entry->at, "a table of varying size needs DEPENDING ON");
    if (entry->level >= LEVEL_RENAMES && entry->level != LEVEL_ALONE &&
        (entry->picture != NULL || entry->occurs_max > 0))
        return cobol_fail(err, entry->at, "level %d takes no storage, so it cannot have PIC or OCCURS", entry->level);
    return true;
}

bool entry_parse(const struct token **cursor, GStringChunk *strings, struct entry *entry, struct error *err)
{
    struct parser parser = {*cursor, strings, entry, err};
    *entry = (struct entry){.at = parser.at->at};
    if (is_integer(parser.at) && strlen(parser.at->text) <= 2)
        entry->level = (int)g_ascii_strtoull(parser.at->text, NULL, 10);
    if ((entry->level < LEVEL_RECORD || entry->level > LEVEL_DEEPEST) && !token_is(parser.at, "66 77 78 88"))
        return expected(&parser, "a level number (01 to 49, 66, 77 or 88)");
    parser.at++;
    if (!accept(&parser, "FILLER") && !is_nameless(parser.at) && !parse_name(&parser, false, &entry->name))
        return false;
    if (!parse_clauses(&parser))
        return false;
    *cursor = parser.at + 1;
    return check_entry(entry, err);
}
