/* The remedies that we know, parsed from the text of rules/remedies/ (docs/reference/rules.md has the
 * format). A book owns all its strings. */
#pragma once

#include "base/text.h"
#include "model/remedy.h"
#include "model/verdict.h"
#include "rules/files.h"

/* Who carries a remedy out. All but a variable must confirm that it took effect. */
typedef enum {
    TG_BY_JOB,
    TG_BY_VARIABLE,
    TG_BY_SUPERVISOR, /* as it starts each attempt */
    TG_BY_ACTION,     /* the supervisor, once, before the restart */
} tg_remedy_agent;

enum { TG_REMEDIES_MAX = 64 };

typedef struct {
    const char *name, *family; /* its file */
    int rank;                  /* the lowest is tried first */
    int tries;                 /* each with another argument */
    tg_remedy_agent by;
    bool once;     /* nothing of it is left to keep */
    bool inquires; /* it is there to find something out, not to help */
    bool hides;    /* it can make failing hardware fail less often */
    bool passing;  /* getting past the failure's step is proof enough */
    bool rounding_differs, stream_differs;
    tg_cause cures; /* what its success speaks for, or TG_CAUSE_UNKNOWN */
    /* Conditions (recover/conditions.h), of which one must hold. Each ends with NULL. */
    const char *when[TG_RULE_LIST + 1], *back[TG_RULE_LIST + 1];
    /* Never NULL; empty where the remedy does not say. */
    const char *set, *extend, *change, *cost, *lasting, *outlasts, *stop;
} tg_remedy;

typedef struct {
    int count;
    tg_remedy all[TG_REMEDIES_MAX]; /* by rank */
    char strings[];
} tg_remedy_book;

/* The files of rules/remedies/, compiled in. The last entry is empty. */
extern const tg_rule_file tg_remedy_files[];

/* The caller frees the book with free(). An error names the file and the line. */
tg_remedy_book *tg_remedy_parse(const tg_rule_file *files, tg_error *error);
/* The book of tg_remedy_files, parsed once. It is empty when memory ran out. */
const tg_remedy_book *tg_remedy_all(void);
/* NULL for a name that this release does not know. */
const tg_remedy *tg_remedy_find(const char *name);
/* Whether the remedy's `change` makes no sense without an argument. */
bool tg_remedy_needs_argument(const tg_remedy *remedy);
/* Adds one of a remedy's texts, with {argument} and {remedy} filled in. */
void tg_remedy_fill(tg_text *text, const char *words, const char *name, const char *argument);
/* "results are unchanged", or what may differ. */
const char *tg_remedy_results(const tg_remedy *remedy);
