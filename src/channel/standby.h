/* What a run's supervisor shares with its warm standbys (standby/standby.h), and with the attempt whose
 * imports they repeat. It is memory and no file, since a script may put a secret in a variable.
 *
 * Each Python that starts cold and imports a library takes a place, and records there. The first place is the
 * first Python's. If that Python is the command itself, its standby is direct: it is the next attempt's first
 * process. Any other standby waits until the next attempt starts the same Python, which hands over to it
 * (os/handover.h). */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "os/bell.h"
#include "os/handover.h"
#include "os/start.h"

#define TG_STANDBY_VARIABLE "TRAINGUARD_STANDBY"
/* A standby has no channel yet. This is what it finds in place of one's name. */
#define TG_STANDBY_CHANNEL "standby"

enum { TG_STANDBY_PLACES = 24 };

/* These are the states of a standby that is not direct. The supervisor sets the first, and may end any. */
typedef enum {
    TG_HANDOVER_NONE, /* there is no such standby, or it has taken over */
    TG_HANDOVER_IMPORTING,
    TG_HANDOVER_WAITING,
    TG_HANDOVER_OFFERED, /* a new Python has chosen it */
} tg_handover_state;

typedef struct {
    _Atomic int64_t owner; /* the process that recorded here, or its standby; 0 for a free place */

    /* From a Python that started cold. */
    char script[256]; /* the name of its sys.argv[0] */
    char name[64];    /* as in job/identity.h */
    bool is_described;
    tg_start start;
    _Atomic uint32_t recipe_size; /* bytes that are complete */
    char recipe[1 << 20];         /* a line for each import; only the Python layer reads them */

    /* From a standby. */
    _Atomic int32_t first_unsafe; /* no import from this line on may be preloaded; from 1, and 0 for none */
    _Atomic int32_t preloaded;    /* how many it has, once it has all */

    /* For a standby that is not direct. */
    _Atomic int32_t handover; /* a tg_handover_state */
    tg_process relay;
    tg_handover_address address;
    int64_t proxy;
} tg_standby_place;

typedef struct {
    tg_standby_place places[TG_STANDBY_PLACES];
    _Atomic int32_t went_cold; /* some standby of this attempt was of no use */

    /* From the supervisor. */
    tg_bell bell;                /* rung for each order */
    _Atomic uint32_t order_size; /* 0 until the standbys are to take over */
    char order[1 << 16];         /* each ends with '\0': the channel's name, then the arguments to add */
} tg_standby_block;

/* Returns one of the words that fill `size` bytes, each with its '\0', or NULL past the last. */
const char *tg_standby_word(const char *words, size_t size, int index);
/* Waits for half a second at most, and returns whether the order has come. */
bool tg_standby_await_order(tg_standby_block *block);
