/* A hardware test runs in a child: this program again. Parent and child share a block of memory, which holds
 * the order and takes the results as they come, so that they outlast a crash. */
#pragma once

#include "doctor/exam.h"

#define TG_CHILD_COMMAND "--doctor-child"

typedef enum { TG_CHILD_CORE, TG_CHILD_RAM, TG_CHILD_SURVEY, TG_CHILD_GPU, TG_CHILD_COUNT } tg_child;

/* Every shared block starts with this. */
typedef struct {
    double seconds;         /* the child's budget */
    _Atomic uint64_t beats; /* it adds one after each small piece of work */
    bool testing;           /* it has set up, so what goes wrong from now on is a result */
    bool finished;
    double cpu_seconds; /* that it had used by then */
    char doing[80];     /* shown as progress, unless it is empty */
    char obstacle[200]; /* why it could not test */
} tg_child_shared;

typedef enum {
    TG_CHILD_FINISHED,
    TG_CHILD_CRASHED,
    TG_CHILD_SPUN,  /* it ran on and on, and finished no piece of work */
    TG_CHILD_STUCK, /* it slept instead */
    TG_CHILD_LOST,  /* it was killed, stopped or starved, or met an obstacle: that says nothing of hardware */
} tg_child_ending;

typedef struct {
    tg_child_ending ending;
    char words[240]; /* to follow "the test": "crashed with SIGSEGV (segmentation fault)" */
} tg_child_end;

/* `shared` is the start of the kind of shared block that `child` takes, and comes back as the child left it.
 * A child on bad hardware may have left anything, so bound its counts and its text. */
tg_child_end tg_child_run(const tg_exam *exam, tg_child child, tg_child_shared *shared);
/* The child's side. */
bool tg_child_serve(const char *name, const char *memory_name);
