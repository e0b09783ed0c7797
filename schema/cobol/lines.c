/* Finds the code in source lines. IBM's reference format (sequence area, indicator, code to column 72) holds unless the
 * file itself shows that it was not kept: an entry starts in the sequence area, or one can only end past column 72. */
#include "schema/cobol/tokens.h"

#define SEQUENCE_WIDTH 6
#define MARGIN 72
#define CARD_WIDTH 80
#define TAB_WIDTH 8
#define END_OF_FILE_MARK 0x1A

struct line {
    char *text;
    char *code; /* NULL if the line has none */
    int number;
    bool continues;
};

struct source {
    const char *file;
    GArray *lines;
    bool free_format; /* there is no sequence area */
    bool long_lines;  /* there is no margin */
};

static struct line *line_at(const struct source *source, size_t index)
{
    return &g_array_index(source->lines, struct line, index);
}

static char *skip_spaces(const char *text)
{
    return (char *)text + strspn(text, " ");
}

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* The character after the first `width`, or the end. */
static char *after_columns(const char *text, int width)
{
    for (; width > 0 && *text != '\0'; width--)
        text = g_utf8_next_char(text);
    return (char *)text;
}

static struct position position_of(const struct source *source, const struct line *line, const char *at)
{
    return (struct position){source->file, line->number, (int)g_utf8_pointer_to_offset(line->text, at) + 1};
}

static char *first_word(const char *text)
{
    text = skip_spaces(text);
    return g_ascii_strup(text, (gssize)strcspn(text, " ."));
}

static bool starts_with_word(const char *text, const char *words)
{
    g_autofree char *word = first_word(text);
    return cobol_word_among(word, words);
}

static bool starts_with_clause(const char *text)
{
    g_autofree char *word = first_word(text);
    return cobol_starts_clause(word);
}

static bool starts_entry(const char *text)
{
    text = skip_spaces(text);
    size_t digits = count_digits(text);
    if (digits == 0 || digits > 2 || (text[digits] != ' ' && text[digits] != '\0'))
        return false;
    const char *name = skip_spaces(text + digits);
    size_t number = count_digits(name);
    return *name != '*' && *name != '/' && (number == 0 || strchr(" .,", name[number]) == NULL);
}

static bool ends_with_period(const char *text, const char *end)
{
    while (end > text && end[-1] == ' ')
        end--;
    return end > text && end[-1] == '.';
}

static void add_line(struct source *source, GString *text, int number)
{
    if (*g_strchomp(text->str) != '\0') {
        struct line line = {.text = g_strdup(text->str), .number = number};
        g_array_append_val(source->lines, line);
    }
    g_string_truncate(text, 0);
}

/* A byte that is not UTF-8 becomes one replacement character, so it keeps its one column. */
static void split_lines(struct source *source, struct bytes bytes)
{
    g_autofree char *whole = bytes_to_text(bytes);
    g_autoptr(GString) text = g_string_new(NULL);
    int number = 1, width = 0;
    for (const char *at = whole; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (character == 0xFEFF || (character == '\r' && at[1] == '\n'))
            continue;
        if (character == '\n' || character == '\r' || character == 0x85) {
            add_line(source, text, number++);
            width = 0;
            continue;
        }
        bool blank = character == END_OF_FILE_MARK || g_unichar_isspace(character);
        do {
            g_string_append_unichar(text, blank ? ' ' : character);
            width++;
        } while (character == '\t' && width % TAB_WIDTH != 0 && width < CARD_WIDTH);
    }
    add_line(source, text, number);
}

static bool shows_free_format(const char *text)
{
    const char *start = skip_spaces(text);
    if (g_str_has_prefix(start, ">>"))
        return strcasestr(start, "FREE") != NULL;
    if (start - text >= SEQUENCE_WIDTH || !(starts_entry(start) || starts_with_word(start, "COPY REPLACE EXEC")))
        return false;
    /* A sequence area may itself look like the start of an entry. */
    const char *indicator = after_columns(text, SEQUENCE_WIDTH);
    return ends_with_period(text, indicator) || !(*indicator == '*' || (*indicator == ' ' && starts_entry(indicator)));
}

/* A short sequence number with an entry after it, which no free-format file has. */
static bool shows_short_numbers(const char *text)
{
    const char *number = skip_spaces(text), *indicator = after_columns(text, SEQUENCE_WIDTH);
    size_t digits = count_digits(number);
    return digits > 0 && digits <= 2 && number + digits <= indicator && *indicator == ' ' &&
           skip_spaces(number + digits) > indicator && starts_entry(indicator);
}

static bool any_line(const struct source *source, bool (*shows)(const char *text))
{
    for (size_t i = 0; i < source->lines->len; i++) {
        if (shows(line_at(source, i)->text))
            return true;
    }
    return false;
}

/* An editor numbers the lines of a variable-length member in columns 1 to 8. */
static void blank_editor_numbers(const struct source *source)
{
    for (size_t i = 0; i < source->lines->len; i++) {
        if (count_digits(line_at(source, i)->text) < 8)
            return;
    }
    for (size_t i = 0; i < source->lines->len; i++)
        memset(line_at(source, i)->text, ' ', 8);
}

/* An asterisk in the sequence area is a shifted comment, unless it is part of a tag in front of code. */
static bool classify_starred(const struct source *source, struct line *line, char *star, struct error *err)
{
    char *indicator = after_columns(line->text, SEQUENCE_WIDTH);
    if (*indicator != ' ' || !(starts_entry(indicator) || starts_with_clause(indicator)))
        return true;
    if (star + 1 == indicator || star[1] == '>')
        return true;
    if (g_ascii_isalnum(star[strspn(star, "*")])) {
        line->code = indicator;
        return true;
    }
    if (!starts_entry(indicator))
        return true;
    cobol_fail(err, position_of(source, line, star),
               "cannot tell whether this entry is commented out: its asterisk is in the sequence area, which COBOL "
               "ignores");
    return error_set_hint(err, "Move the asterisk to column 7 if the line is a comment; otherwise remove it.");
}

static bool awaits_picture(const struct line *line)
{
    const char *last = line != NULL ? strrchr(line->code, ' ') : NULL;
    return last != NULL && starts_with_word(last, "PIC PICTURE");
}

/* `previous` is the last line with code, or NULL. */
static bool classify(const struct source *source, struct line *line, const struct line *previous, struct error *err)
{
    if (g_str_has_prefix(line->text, "-INC ")) {
        line->code = line->text;
        return true;
    }
    char *start = skip_spaces(line->text);
    size_t digits = start - line->text <= 1 ? count_digits(start) : 0;
    char *indicator = after_columns(line->text, SEQUENCE_WIDTH);
    if (digits == SEQUENCE_WIDTH || (digits == SEQUENCE_WIDTH - 1 && start[digits] == '*'))
        indicator = start + digits;
    else if (source->free_format)
        indicator = MIN(start, indicator);
    else if (*start == '*' && start < indicator)
        return classify_starred(source, line, start, err);

    char *code = skip_spaces(indicator);
    bool near_indicator = code - indicator <= 1;
    bool debugging = g_ascii_toupper(*indicator) == 'D' && indicator - line->text == SEQUENCE_WIDTH &&
                     (indicator[1] == ' ' || indicator[1] == '\0' || starts_entry(indicator + 1));
    /* A picture that did not fit on the line before may start with an asterisk too. */
    bool comment = *code == '*' && (near_indicator || code[1] == ' ' || !awaits_picture(previous));
    if (debugging || comment || (near_indicator && (*code == '/' || (*code == '$' && g_ascii_isalpha(code[1])))))
        return true;
    line->continues = *code == '-' && (code == indicator || (near_indicator && code[1] == ' '));
    line->code = line->continues ? code + 1 : indicator;
    return true;
}

static bool is_sequence_number(const char *word)
{
    return strlen(word) == CARD_WIDTH - MARGIN && count_digits(word + 5) == 3 && strpbrk(word, " .'\"") == NULL;
}

/* Drops a sequence number that belongs in columns 73 to 80, even if the line was shifted. */
static void cut_sequence_number(struct line *line)
{
    char *space = strrchr(line->code, ' ');
    long column = space != NULL ? g_utf8_pointer_to_offset(line->text, space) + 2 : 0;
    if (column >= MARGIN - SEQUENCE_WIDTH && is_sequence_number(space + 1))
        *space = '\0';
}

static bool runs_past_margin(const struct source *source, size_t index)
{
    const struct line *line = line_at(source, index);
    const char *margin = after_columns(line->text, MARGIN);
    if (line->code == NULL || *margin == '\0' || is_sequence_number(margin))
        return false;
    bool has_sequence_area = skip_spaces(line->text) < line->code;
    if (skip_spaces(line->code) >= margin)
        return !has_sequence_area &&
               (starts_entry(margin) || starts_with_clause(margin) || strchr(margin, '.') != NULL);
    if (ends_with_period(line->code, margin))
        return !has_sequence_area && (margin[-1] == '.' ? margin[0] != ' ' && g_str_has_suffix(margin, ".")
                                                        : starts_entry(margin) && strlen(margin) > CARD_WIDTH - MARGIN);
    while (++index < source->lines->len && line_at(source, index)->code == NULL)
        continue;
    if (index == source->lines->len)
        return true;
    if (line_at(source, index)->continues)
        return false;
    const char *word = margin;
    while (word > line->code && word[-1] != ' ')
        word--;
    return (starts_entry(line_at(source, index)->code) && strchr(margin, '.') != NULL) ||
           (!has_sequence_area && (strlen(margin) > CARD_WIDTH - MARGIN || starts_with_clause(word)));
}

static void cut_at_margin(const struct source *source, struct line *line)
{
    char *margin = after_columns(line->text, MARGIN);
    bool only_a_label = strpbrk(margin, " .") == NULL && ends_with_period(line->code, margin);
    if (!(source->long_lines || source->free_format) || only_a_label || is_sequence_number(margin))
        *margin = '\0';
}

static bool is_listing_directive(const char *code)
{
    code = skip_spaces(code);
    const char *rest = skip_spaces(code + strcspn(code, " ."));
    if (starts_with_word(code, "EJECT SKIP1 SKIP2 SKIP3"))
        return *skip_spaces(rest + (*rest == '.')) == '\0';
    return starts_with_word(code, "TITLE") && (*rest == '\'' || *rest == '"');
}

struct joiner {
    GString *code;
    GArray *origins;
    char open_quote; /* of a literal that the last line left open */
    struct position opened_at;
};

static bool fail_open_literal(const struct joiner *joiner, struct error *err)
{
    cobol_fail(err, joiner->opened_at, "this literal is never closed");
    return error_set_hint(err, "Close it, or continue it on a line with a hyphen in column 7 and a new opening quote.");
}

static bool join_line(const struct source *source, const struct line *line, struct joiner *joiner, struct error *err)
{
    const char *start = skip_spaces(line->code), *end, *opened = NULL;
    if (joiner->open_quote != '\0' && (!line->continues || *start != joiner->open_quote))
        return fail_open_literal(joiner, err);
    if (!line->continues)
        g_string_append_c(joiner->code, ' ');
    else if (joiner->open_quote != '\0' || ((*start == '\'' || *start == '"') && start[1] == start[0]))
        start++;
    for (end = start; *end != '\0'; end++) {
        if (joiner->open_quote == *end) {
            joiner->open_quote = '\0';
        } else if (joiner->open_quote == '\0' && (*end == '\'' || *end == '"')) {
            joiner->open_quote = *end;
            opened = end;
        } else if (joiner->open_quote == '\0' && end[0] == '*' && end[1] == '>') {
            break;
        }
    }
    if (opened != NULL)
        joiner->opened_at = position_of(source, line, opened);
    while (end > start && end[-1] == ' ')
        end--;
    struct code_origin origin = {joiner->code->len, position_of(source, line, start)};
    g_array_append_val(joiner->origins, origin);
    g_string_append_len(joiner->code, start, end - start);
    return true;
}

static bool join_lines(const struct source *source, GString *code, GArray *origins, struct error *err)
{
    struct joiner joiner = {.code = code, .origins = origins};
    for (size_t i = 0; i < source->lines->len; i++) {
        struct line *line = line_at(source, i);
        if (line->code == NULL)
            continue;
        cut_at_margin(source, line);
        const char *start = skip_spaces(line->code);
        bool directive = g_str_has_prefix(start, ">>");
        if (directive && starts_with_word(start + 2, "IF EVALUATE")) {
            cobol_fail(err, position_of(source, line, start), "the layout depends on conditional compilation");
            return error_set_hint(err, "Keep only the lines that your programs are compiled with.");
        }
        bool options = code->len == 0 && starts_with_word(start, "CBL PROCESS");
        if (*start == '\0' || directive || options || (!line->continues && is_listing_directive(start)))
            continue;
        if (!join_line(source, line, &joiner, err))
            return false;
    }
    return joiner.open_quote == '\0' || fail_open_literal(&joiner, err);
}

static bool check_is_text(const char *file, struct bytes source, struct error *err)
{
    static const char ebcdic_pic[] = "\x40\xD7\xC9\xC3";
    if (source.length == 0)
        return true;
    struct position start = {file, 1, 1};
    if (memmem(source.data, source.length, ebcdic_pic, strlen(ebcdic_pic)) != NULL) {
        cobol_fail(err, start, "this copybook is in EBCDIC");
        return error_set_hint(err, "Transfer copybooks as text, and data as binary.");
    }
    if (memchr(source.data, '\0', source.length) != NULL) {
        cobol_fail(err, start, "this file holds NUL bytes, so it is UTF-16 or not text at all");
        return error_set_hint(err, "Save the copybook as UTF-8 or ASCII.");
    }
    return true;
}

static void line_clear(gpointer line)
{
    g_free(((struct line *)line)->text);
}

bool cobol_extract_code(const char *file, struct bytes source, GString *code, GArray *origins, struct error *err)
{
    while (source.length > 0 && source.data[source.length - 1] == '\0')
        source.length--;
    if (!check_is_text(file, source, err))
        return false;
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct line));
    g_array_set_clear_func(lines, line_clear);
    struct source text = {.file = file, .lines = lines};
    split_lines(&text, source);
    blank_editor_numbers(&text);
    text.free_format = any_line(&text, shows_free_format) && !any_line(&text, shows_short_numbers);
    struct line *previous = NULL;
    for (size_t i = 0; i < lines->len; i++) {
        if (!classify(&text, line_at(&text, i), previous, err))
            return false;
        if (line_at(&text, i)->code != NULL) {
            previous = line_at(&text, i);
            cut_sequence_number(previous);
        }
    }
    for (size_t i = 0; i < lines->len && !text.long_lines; i++)
        text.long_lines = runs_past_margin(&text, i);
    return join_lines(&text, code, origins, err);
}
