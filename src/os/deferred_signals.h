/* Inside the job: puts off its death from a scheduler's signal (SIGTERM, SIGHUP, SIGUSR1, SIGUSR2), or from
 * the closing of its console. It then dies of that signal just as it would have. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether to go on living: asked when the signal comes (`first`), and then every few milliseconds. It runs in
 * a signal handler. */
typedef bool tg_deferral_question(bool first);

/* Leaves alone a signal that the process handles or ignores, and does not pass to its forks. Call it again to
 * cover one whose handler has since gone. In a loader worker it also goes before PyTorch's handler of
 * SIGTERM, unless the worker's parent sent that. */
void tg_deferral_start(tg_deferral_question *question, bool in_loader_worker);
/* The answer has become no: if a signal is waiting, die of it now. */
void tg_deferral_end(void);
/* Sets `*mark` if this process dies of SIGTERM or SIGHUP, unless it handles or ignores those. That tells such
 * a death from a kill, for which there is no time to leave a mark. */
void tg_deferral_mark_death(int32_t *mark);
