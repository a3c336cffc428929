/* What a run's supervisor shares with its warm standby (standby/standby.h), and with the attempt whose
 * imports that repeats. It is memory and no file, since a script may put a secret in a variable. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "os/bell.h"

#define TG_STANDBY_VARIABLE "TRAINGUARD_STANDBY"
/* A standby has no channel yet. This is what it finds in place of one's name. */
#define TG_STANDBY_CHANNEL "standby"

typedef struct {
    /* From an attempt that started cold. */
    char script[256];             /* the name of its sys.argv[0] */
    _Atomic uint32_t recipe_size; /* bytes that are complete */
    char recipe[1 << 20];         /* a line for each import; only the Python layer reads them */

    /* From a standby. */
    _Atomic int32_t first_unsafe; /* no import from this line on may be preloaded; from 1, and 0 for none */
    _Atomic int32_t preloaded;    /* how many it has, once it has all */
    _Atomic int32_t went_cold;    /* it took over, but had to start Python again */

    /* From the supervisor. */
    tg_bell bell;                /* rung for each order */
    _Atomic uint32_t order_size; /* 0 until the standby is to take over */
    char order[1 << 16];         /* each ends with '\0': the channel's name, then the arguments to add */
} tg_standby_block;
