/* What the subcommands share. Each lives in cli/commands/ and has a line in main.c. */
#pragma once
#include "base/error.h"
#include "base/json.h"

struct command {
    const char *name;
    const char *operands; /* as in the usage line, such as "PIPELINE [ID]" */
    const char *summary;  /* one line */
    const char *examples; /* lines for --help, each indented by two spaces */
    /* `argv[0]` is the command's name. On false, main logs `err` and exits with its code. */
    bool (*run)(const struct command *command, int argc, char **argv, struct error *err);
};

typedef struct arguments {
    char **operands; /* NULL ends the list */
    int operand_count;
    char **overrides; /* each --set; may be NULL */
} arguments;

/* Parses `options` (which may be NULL), --set and from `least` to `most` operands. On --help, prints it and exits. */
bool command_parse(const struct command *command, int argc, char **argv, const GOptionEntry *options, int least,
                   int most, struct arguments *parsed, struct error *err);
void arguments_clear(struct arguments *parsed);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(arguments, arguments_clear)

/* Prints one line of JSON on stdout. */
void command_print_json(const json_t *report);
