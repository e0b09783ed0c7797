/* What the program says of itself. All of it comes from the commands' own tables. NULL ends `commands`. */
#pragma once
#include <stdio.h>

#include "cli/command.h"

void help_print(const struct command *const *commands, FILE *out);
void help_print_man_page(const struct command *const *commands, FILE *out);
void help_print_completion(const struct command *const *commands, FILE *out);
