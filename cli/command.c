#include "cli/command.h"

#include <stdio.h>

bool command_parse(const struct command *command, int argc, char **argv, const GOptionEntry *options, int least,
                   int most, struct arguments *parsed, struct error *err)
{
    /* File names are taken as bytes, so that no locale can refuse an argument. */
    const GOptionEntry shared[] = {
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &parsed->overrides, "Override a setting of the pipeline file",
         "a.b=VALUE"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &parsed->operands, NULL, command->operands},
        G_OPTION_ENTRY_NULL,
    };
    g_autofree char *program = g_strconcat("ironwake ", command->name, NULL);
    g_autofree char *examples = g_strconcat("Examples:\n", command->examples, NULL);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_set_prgname(program);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, examples);
    if (options != NULL)
        g_option_context_add_main_entries(context, options, NULL);
    g_option_context_add_main_entries(context, shared, NULL);

    g_autoptr(GError) failure = NULL;
    if (g_option_context_parse(context, &argc, &argv, &failure)) {
        if (parsed->operands == NULL)
            parsed->operands = g_new0(char *, 1);
        parsed->operand_count = (int)g_strv_length(parsed->operands);
        if (parsed->operand_count >= least && parsed->operand_count <= most)
            return true;
        error_set(err, ERROR_CONFIG, "too %s arguments; usage: %s %s", parsed->operand_count < least ? "few" : "many",
                  program, command->operands);
    } else {
        /* A misspelt option is quoted with its value, which may be a password. */
        size_t shown = failure->code == G_OPTION_ERROR_UNKNOWN_OPTION ? strcspn(failure->message, "=") : INT_MAX;
        error_set(err, ERROR_CONFIG, "%.*s", (int)shown, failure->message);
    }
    return error_set_hint(err, "Run \"%s --help\" for options and examples.", program);
}

void arguments_clear(struct arguments *parsed)
{
    g_strfreev(parsed->operands);
    g_strfreev(parsed->overrides);
}

void command_print_json(const json_t *report)
{
    json_dumpf(report, stdout, JSON_COMPACT);
    putchar('\n');
}
