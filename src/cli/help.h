/* `--help`, from the commands' tables. */
#pragma once

#include <stdio.h>

#include "cli/cli.h"

#define TG_HELP_SUMMARY "carries a training job through crashes and hangs"

void tg_help_print_program(FILE *to, const tg_command_entry *all);
void tg_help_print_command(const tg_command *command);
/* Adds an option's help, with its default and whether it may repeat. */
void tg_help_describe(tg_text *text, const tg_option *option);
