#include "base/log.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/json.h"

static bool as_json; /* set before any thread starts */
static _Thread_local bool muted;
static GMutex lock;
static struct {
    const char *name;
    char text[160];
} stages[4];
static bool line_shown;

static void erase_progress(void)
{
    if (line_shown)
        fputs("\r\033[K", stderr);
    line_shown = false;
}

static void draw_progress(void)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        if (stages[i].name != NULL)
            g_string_append_printf(line, "%s%s: %s", line->len > 0 ? " | " : "", stages[i].name, stages[i].text);
    }
    erase_progress();
    if (line->len == 0)
        return;
    /* A line that wraps cannot be erased. */
    struct winsize window = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1)
        g_string_truncate(line, window.ws_col - 1);
    fputs(line->str, stderr);
    line_shown = true;
}

bool log_set_format(const char *format, const char *origin, struct error *err)
{
    g_autofree char *word = g_strstrip(g_strdup(format));
    if (g_ascii_strcasecmp(word, "json") != 0 && g_ascii_strcasecmp(word, "text") != 0)
        return error_set(err, ERROR_CONFIG, "%s is \"%s\", but must be text or json", origin, format);
    as_json = g_ascii_strcasecmp(word, "json") == 0;
    return true;
}

void log_mute(bool mute)
{
    muted = mute;
}

static char *entry_as_text(const char *level, const char *message, char *const *places, const char *hint)
{
    GString *text = g_string_new("ironwake: ");
    if (strcmp(level, "info") != 0)
        g_string_append_printf(text, "%s: ", level);
    g_string_append(text, message);
    for (; *places != NULL; places++)
        g_string_append_printf(text, "\n  %s", *places);
    if (*hint != '\0')
        g_string_append_printf(text, "\n  hint: %s", hint);
    return g_string_free(text, FALSE);
}

static char *entry_as_json(const char *level, const char *message, char *const *places, const char *hint)
{
    g_autoptr(json_t) context = *places != NULL ? json_array() : NULL;
    for (; *places != NULL; places++)
        json_array_append_new(context, json_of_text(bytes_of_text(*places)));
    g_autoptr(json_t) entry =
        json_pack("{so ss so sO* ss*}", "time", json_of_time(g_get_real_time()), "level", level, "message",
                  json_of_text(bytes_of_text(message)), "context", context, "hint", *hint != '\0' ? hint : NULL);
    return json_to_text(entry);
}

static void write_entry(const char *level, const char *message, const char *context, const char *hint)
{
    if (muted)
        return;
    g_auto(GStrv) places = g_strsplit(context, "\n", -1);
    g_autofree char *entry = (as_json ? entry_as_json : entry_as_text)(level, message, places, hint);
    g_mutex_lock(&lock);
    erase_progress();
    fprintf(stderr, "%s\n", entry);
    draw_progress();
    g_mutex_unlock(&lock);
}

G_GNUC_PRINTF(2, 0) static void write_formatted(const char *level, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    write_entry(level, message, "", "");
}

void log_debug(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted("debug", format, arguments);
    va_end(arguments);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted("info", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted("warning", format, arguments);
    va_end(arguments);
}

void log_error(const struct error *err)
{
    write_entry("error", err->cause, err->context, err->hint);
}

static size_t find_stage(const char *stage)
{
    size_t found = 0;
    for (size_t i = G_N_ELEMENTS(stages); i-- > 0;) {
        if (g_strcmp0(stages[i].name, stage) == 0)
            return i;
        if (stages[i].name == NULL)
            found = i;
    }
    return found;
}

void log_progress(const char *stage, const char *format, ...)
{
    if (as_json || !isatty(STDERR_FILENO))
        return;
    g_mutex_lock(&lock);
    size_t slot = find_stage(stage);
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(stages[slot].text, sizeof stages[slot].text, format, arguments);
    va_end(arguments);
    stages[slot].name = stage;
    draw_progress();
    g_mutex_unlock(&lock);
}

void log_progress_end(const char *stage)
{
    g_mutex_lock(&lock);
    size_t slot = find_stage(stage);
    if (g_strcmp0(stages[slot].name, stage) == 0) {
        stages[slot].name = NULL;
        draw_progress();
    }
    g_mutex_unlock(&lock);
}
