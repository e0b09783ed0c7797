#include "base/log.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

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

static void write_line(const char *level, const char *text)
{
    g_mutex_lock(&lock);
    erase_progress();
    fprintf(stderr, "ironwake: %s%s\n", level, text);
    draw_progress();
    g_mutex_unlock(&lock);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    write_line("", text);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    write_line("warning: ", text);
}

void log_error(const struct error *err)
{
    g_autoptr(GString) text = g_string_new(err->cause);
    g_auto(GStrv) places = g_strsplit(err->context, "\n", -1);
    for (char **place = places; *place != NULL; place++)
        g_string_append_printf(text, "\n  %s", *place);
    if (err->hint[0] != '\0')
        g_string_append_printf(text, "\n  hint: %s", err->hint);
    write_line("error: ", text->str);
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
    if (!isatty(STDERR_FILENO))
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
