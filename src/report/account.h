/* Where a run's time went. Pure. */
#pragma once

#include "model/history.h"

/* An attempt by the wall clock. Each time is at or after the one before. */
typedef struct {
    double start;
    double working; /* its first step */
    double kept;    /* the work up to here lasted */
    double lost;    /* and from there to here did not */
    double hung;
    double end;
    bool is_unsure; /* the journal does not say all that was lost */
} tg_attempt_span;

typedef enum {
    TG_SPENT_WORKING,
    TG_SPENT_LOST_WORK,
    TG_SPENT_HUNG,
    TG_SPENT_RESTARTING,
    TG_SPENT_STARTING, /* the first attempt */
    TG_SPENT_STOPPED,  /* until the user or a scheduler went on with it */
    TG_SPENT_COUNT
} tg_spent;

/* In seconds. */
typedef struct {
    double start, end; /* by the wall clock */
    double spent[TG_SPENT_COUNT];
    double lost;  /* work, hangs and restarts */
    double saved; /* work that a confirmed resume carried over, each second counted once */
    int unsure;   /* spans */
} tg_account;

/* Fills one span for each attempt. `now` matters only while the run is going. */
tg_account tg_account_reckon(const tg_history *history, double now, tg_attempt_span *spans);
