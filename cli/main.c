#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/command.h"

#define COMMAND(name) extern const struct command name##_command;
#include "cli/commands.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "cli/commands.def"
    NULL,
};

static void print_help(FILE *out)
{
    fputs("ironwake replicates IMS and CICS/VSAM changes through Kafka into databases.\n\n"
          "Usage: ironwake COMMAND [OPTION...] [ARGUMENT...]\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command != NULL; command++)
        fprintf(out, "  %-11s%s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n"
          "  ironwake run bank.yaml --once    replicate what the logs hold now\n"
          "  ironwake status bank.yaml        see how far it has got\n"
          "  ironwake COMMAND --help          a command's options and examples\n"
          "  ironwake --version\n\n"
          "Exit codes: 0 done; 1 failed; 2 wrong usage, pipeline file, copybook or DBD;\n"
          "3 stopped at invalid data or a conflict; 4 a log or topic is damaged or has a gap;\n"
          "5 verify found differences.\n",
          out);
}

static bool dispatch(int argc, char **argv, struct error *err)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 || strcmp(argv[0], "help") == 0) {
        print_help(stdout);
        return true;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("ironwake " IRONWAKE_VERSION);
        return true;
    }
    for (const struct command *const *command = commands; *command != NULL; command++) {
        if (strcmp(argv[0], (*command)->name) == 0)
            return (*command)->run(*command, argc, argv, err);
    }
    error_set(err, ERROR_CONFIG, "unknown command \"%s\"", argv[0]);
    return error_set_hint(err, "Run \"ironwake --help\" for the list.");
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    /* Under the name of its link, the program is that one command. */
    const char *program = argc > 0 ? basename(argv[0]) : "";
    bool is_copyq = strcmp(program, "ironwake-copyq") == 0 || strcmp(program, "copyq") == 0;
    if (is_copyq && (argc < 2 || strcmp(argv[1], "--version") != 0)) {
        argv[0] = (char *)copyq_command.name;
    } else if (argc >= 2) {
        argc--;
        argv++;
    } else {
        print_help(stderr);
        return 2;
    }
    struct error err = {0};
    if (dispatch(argc, argv, &err)) {
        if (fflush(stdout) == 0 && !ferror(stdout))
            return 0;
        error_set(&err, ERROR_FAILED, "could not write to standard output: %s", g_strerror(errno));
    }
    log_error(&err);
    return error_exit_code(&err);
}
