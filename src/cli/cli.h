/* What the subcommands share: the table entry that each file defines, option parsing, and messages. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/outcome.h"
#include "base/text.h"
#include "os/file.h"

typedef struct {
    const char *name;
    const char *summary; /* one line, for `trainguard --help` */
    const char *help;    /* usage, options and examples */
    int usage_exit;      /* the exit code for a wrong command line */
    /* `arguments` follow the subcommand's name and end with NULL. Returns the exit code. */
    int (*main)(char **arguments);
} tg_command;

/* Exactly one of the pointers is set. What they receive points into the arguments. */
typedef struct {
    const char *name;   /* "--dir" */
    const char *letter; /* "-o", or NULL */
    bool *flag;
    const char **text;
    double *positive;
    int *count;        /* 0 or more */
    const char **list; /* may repeat: TG_CLI_LIST_MAX entries, with NULL after the last */
    int *choice;       /* receives the number of one of `names`, which gives NULL past the last */
    const char *(*names)(int number);
} tg_option;

enum { TG_CLI_LIST_MAX = 17 };

/* Takes the options out of `arguments`, leaves the operands there, and returns how many they are. `options`
 * ends with an empty entry. With `stop_at_operand`, all from the first operand on is left alone. Prints and
 * exits for --help and for a wrong command line. */
int tg_cli_parse(const tg_command *command, char **arguments, const tg_option *options, bool stop_at_operand);
_Noreturn void tg_cli_usage_error(const tg_command *command, const char *format, ...) TG_PRINTF(2, 3);

/* Prints whole lines in one write, cleaned so that a job's text stays text. */
void tg_cli_print(tg_standard stream, const tg_text *text);
/* Prints "trainguard: MESSAGE" on stderr in that way. */
void tg_cli_say(const char *format, ...) TG_PRINTF(1, 2);
/* Prints on stdout, and releases `value`. */
void tg_cli_print_json(json_t *value);
