/* COBOL source on its way to the parser: lines become code (lines.c), code becomes tokens (tokens.c), and COPY and
 * REPLACE are carried out (copy.c). */
#pragma once
#include "schema/copybook.h"

struct position {
    const char *file;
    int line, column;
};

/* Fails with ERROR_CONFIG, as FILE:LINE:COLUMN: cause. */
bool cobol_fail(struct error *err, struct position at, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Where a stretch of code came from. */
struct code_origin {
    size_t start; /* in the code */
    struct position at;
};

/* Appends the code of `source` to `code`, without comments, sequence areas or listing directives and with continued
 * lines joined, and a struct code_origin for each line to `origins`. */
bool cobol_extract_code(const char *file, struct bytes source, GString *code, GArray *origins, struct error *err);

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_LITERAL, TOKEN_PERIOD, TOKEN_PSEUDO_TEXT /* == */ };

struct token {
    const char *text; /* a word is in upper case; a literal keeps its quotes */
    struct position at;
    enum token_kind kind;
    bool attached; /* no space comes before it */
};

/* Gives COBOL's text words, in which ( ) and : stand alone, and no TOKEN_END. Their text is kept in `strings`. */
GArray *cobol_tokenize(const char *file, struct bytes source, GStringChunk *strings, struct error *err);

/* Gives a copybook's tokens with COPY and REPLACE carried out, attached words joined and a TOKEN_END at the end.
 * COPY looks in `folder`, unless it is NULL, and then in `copy_paths`. */
GArray *cobol_preprocess(const char *file, struct bytes source, const char *folder, char *const *copy_paths,
                         GStringChunk *strings, struct error *err);

/* Whether `word`, in upper case, is one of the space-separated `words`. */
bool cobol_word_among(const char *word, const char *words);

/* Whether `word`, in upper case, can start a clause of a data description entry. */
bool cobol_starts_clause(const char *word);

static inline bool token_is(const struct token *token, const char *words)
{
    return token->kind == TOKEN_WORD && cobol_word_among(token->text, words);
}
