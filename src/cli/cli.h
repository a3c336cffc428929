/* What the subcommands share: the table entry that each file defines, option parsing, and messages. A
 * command and its options are described once. The parser, the help, the settings, the manual page and the
 * completions all read that description. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/text.h"
#include "model/outcome.h"
#include "os/file.h"

/* Exactly one of the pointers from `flag` to `choice` is set. Text that they receive lasts as long as the
 * process. */
typedef struct {
    const char *heading; /* of a group that starts with this option, or NULL */
    const char *name;    /* "--dir" */
    const char *letter;  /* "-o", or NULL */
    const char
        *value; /* "SECONDS". A shell completes RUN and FOLDER as folders; PATH, FILE and OUT as files */
    const char *help;  /* one line, of any length */
    const char *usual; /* the default, in words; may be NULL */
    bool *flag;
    const char **text;
    double *positive;
    int *count;                       /* 0 or more */
    const char **list;                /* may repeat: TG_CLI_LIST_MAX entries, with NULL after the last */
    int *choice;                      /* receives the number of one of `names` */
    const char *(*names)(int number); /* NULL past the last. Without `choice`, they are only suggestions */

    /* Each option of `run` is a setting too (cli/sources.h), unless it is `flag_only`. */
    bool flag_only;
    bool afresh;     /* `resume` reads it from a variable or the file too */
    bool of_machine; /* its variable stays set for the job */
    bool secret;     /* its value is never shown */
    int rivals;      /* options with the same number above 0 are one setting: a source gives all or none */
    const char *variable; /* where TRAINGUARD_ and its name has another use */
} tg_option;

typedef enum {
    TG_OPERANDS_NONE, /* or words from `operand_names` */
    TG_OPERANDS_FOLDERS,
    TG_OPERANDS_FILES,
    TG_OPERANDS_COMMAND, /* all from the first on is left alone */
} tg_operands;

typedef struct {
    const char *name;
    const char *summary;      /* one line, for `trainguard --help` */
    const char *usage;        /* what follows the name */
    const char *about;        /* a blank line parts paragraphs, and other line breaks are blanks */
    const tg_option *options; /* ends with an empty entry; may be NULL */
    const char *exits;        /* like `about`; may be NULL */
    const char *examples;     /* whole lines */
    tg_operands operands;
    const char *(*operand_names)(int number);
    int usage_exit; /* the exit code for a wrong command line */
    /* `arguments` follow the subcommand's name and end with NULL. Returns the exit code. */
    int (*main)(char **arguments);
} tg_command;

enum { TG_CLI_LIST_MAX = 17 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `option` is a name that it declares */
#define TG_EACH_OPTION(option, command)                                                                      \
    for (const tg_option *option = (command)->options; option && option->name; option++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes the options out of `arguments`, leaves the operands there, and returns how many they are. Prints and
 * exits for --help and for a wrong command line. */
int tg_cli_parse(const tg_command *command, char **arguments);
/* Gives a value to an option that is no flag. The error's text is meant to follow the option's name. */
bool tg_cli_store(const tg_option *option, const char *value, tg_error *error);
/* Whether the command line has set what this option sets. */
bool tg_cli_was_given(const tg_option *option);
_Noreturn void tg_cli_usage_error(const tg_command *command, const char *format, ...) TG_PRINTF(2, 3);

/* Prints whole lines in one write, cleaned so that a job's text stays text. */
void tg_cli_print(tg_standard stream, const tg_text *text);
/* Prints "trainguard: MESSAGE" on stderr in that way. */
void tg_cli_say(const char *format, ...) TG_PRINTF(1, 2);
/* Prints on stdout, and releases `value`. */
void tg_cli_print_json(json_t *value);
