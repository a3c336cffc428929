/* A job whose weights have become NaN. Other work may follow, so it is ended only if the user has asked for
 * that. One that has ended on a NaN is replayed once from the last healthy checkpoint. */
#pragma once

#include "loop/context.h"

typedef struct tg_nan_watch tg_nan_watch;

/* There is one for the whole run. Returns NULL when memory has run out; release it with free. */
tg_nan_watch *tg_nan_open(void);
void tg_nan_start(tg_nan_watch *watch, const tg_attempt_context *attempt);

void tg_nan_take_save(tg_nan_watch *watch, const char *path, int64_t step);
void tg_nan_take_loss(tg_nan_watch *watch, int64_t nan_since);
void tg_nan_take_origin(tg_nan_watch *watch, const char *origin);
/* Call it before the event is acknowledged. It may ask for the job to be killed. */
tg_input tg_nan_take_divergence(tg_nan_watch *watch, const tg_event *event);
/* Where a replay saw the first NaN; or empty. */
const char *tg_nan_origin(const tg_nan_watch *watch);

/* Offers a replay when the last attempt has failed by itself on a NaN. */
void tg_nan_offer(const tg_context *run);
