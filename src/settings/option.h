/* An option is described once, in a row of a table. The parser, the help, the manual page, the completions,
 * the settings file and the journal all read that row. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* From the weakest to the strongest. */
typedef enum { TG_FROM_DEFAULT, TG_FROM_FILE, TG_FROM_VARIABLE, TG_FROM_FLAG } tg_source;

/* Exactly one of the pointers from `flag` to `choice` is set. Text that they receive lasts as long as the
 * process. */
typedef struct {
    const char *heading; /* of a group that starts with this option, or NULL */
    const char *name;    /* "--dir" */
    const char *letter;  /* "-o", or NULL */
    /* "SECONDS". A shell completes RUN and FOLDER as folders, and PATH, FILE and OUT as files. */
    const char *value;
    const char *help;   /* one line, of any length */
    const char *preset; /* the default, as a command line would spell it; or NULL */
    const char *usual;  /* else the default in words, or NULL */
    bool *flag;
    const char **text;
    double *positive;
    int *count;      /* 0 or more */
    char ***list;    /* may repeat (base/words.h) */
    int *choice;     /* receives the number of one of `names` */
    tg_names *names; /* Without `choice`, they are only suggestions */

    /* Each option of `run` is a setting too (cli/sources.h), unless it is `flag_only`. */
    const char *stored; /* its name in the journal, for a member of tg_settings */
    double least, most; /* of a number; 0 for no bound */
    bool flag_only;
    bool afresh;     /* `resume` reads it from a variable or the file too */
    bool of_machine; /* its variable stays set for the job */
    bool secret;     /* its value is never shown */
    int rivals;      /* options with the same number above 0 are one setting: a source gives all or none */
    const char *variable; /* where TRAINGUARD_ and its name has another use */
} tg_option;

/* A table ends with an empty row, and may be NULL. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `option` is a name that it declares */
#define TG_EACH_OPTION(option, table) for (const tg_option *option = table; option && option->name; option++)

/* Gives a value to an option that is no flag. The error's text is meant to follow the option's name. */
bool tg_option_store(const tg_option *option, const char *value, tg_error *error);
/* The variable that the option sets, which two commands' options may share. */
void *tg_option_target(const tg_option *option);
/* Which source has set that variable. */
tg_source *tg_option_source(const tg_option *option);
/* The default as the help states it, or NULL. */
const char *tg_option_default(const tg_option *option);
