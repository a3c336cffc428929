/* Where the options of `run` come from besides the command line: variables, and then the project's file
 * (docs/reference/commands.md). What they give goes where a flag's value would, unless a stronger source has
 * set that. */
#pragma once

#include "settings/table.h"

typedef struct {
    const char *folder;                         /* where the search for a file starts */
    bool (*is_wanted)(const tg_option *option); /* NULL for all */
    /* Called after each setting, to refuse one that is out of range or at odds with another. */
    bool (*accept)(tg_error *error);
    bool quiet; /* does not say which file is in use */
} tg_sources_request;

/* Call once, after the command line has been parsed. The error names the variable, or the file and line. The
 * variables leave our environment, so that they reach neither the job nor a trainguard inside it. */
bool tg_sources_load(const tg_sources_request *request, tg_error *error);

/* These take a row of tg_supervision_table. */
int tg_sources_line(const tg_option *option);
void tg_sources_add_variable(tg_text *text, const tg_option *option);
/* The row with this name, such as "--keep". */
const tg_option *tg_sources_option(const char *name);
/* Returns the settings file's path from the root, which is empty when no file is in use. */
const char *tg_sources_file(void);
