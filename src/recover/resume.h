/* A restart is not a resume: did the job really go on from its checkpoint? Pure. */
#pragma once

#include "base/history.h"
#include "base/text.h"

/* Judges the last attempt by the probe of its first step. `read` says that the job was seen to read its
 * checkpoint, `unread` that it was seen not to; neither holds where the system cannot tell. */
tg_resume tg_recover_judge_resume(const tg_history *history, const tg_resume_point *from,
                                  const tg_probe *first, bool read, bool unread, tg_text *detail);
/* Whether it is a failure if the ranks' optimizers turn out to differ in their counts: only where the job
 * loads its own checkpoint, and its ranks kept in step while they made that. */
bool tg_recover_compares_ranks(const tg_history *history, const tg_resume_point *from);
