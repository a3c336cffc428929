/* trainguard for trainers in C and C++: report steps and phases, save durably, and find the resume point.
 *
 *     cc train.c $(trainguard flags)
 *
 * Every call is optional, and any thread may make it. There is nothing to set up or to shut down. Outside
 * `trainguard run` a save is still atomic and durable, and the other calls do nothing. Paths are UTF-8 on
 * Windows. No call is safe in a signal handler. */
#ifndef TRAINGUARD_H
#define TRAINGUARD_H

#include <stdint.h>

#ifndef TG_TRAIN_API
#define TG_TRAIN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Call after each update of the weights, with the number of updates so far: 1 after the first. Keep that
 * number in your checkpoint, since a restart whose first step is 1 again is stopped as a failed resume. */
TG_TRAIN_API void tg_train_step(int64_t step);

/* Each phase has its own limit on silence. */
enum {
    TG_TRAIN_DATA = 1,     /* waiting for a batch */
    TG_TRAIN_STEP = 2,     /* computing an update */
    TG_TRAIN_BETWEEN = 3,  /* anything else; where tg_train_step leaves you */
    TG_TRAIN_EVALUATE = 4, /* validating or sampling */
    TG_TRAIN_SAVE = 5      /* saving by other means than the calls below */
};

/* Says what the process does from now on. It also counts as progress, so repeat it in a long phase. */
TG_TRAIN_API void tg_train_phase(int phase);

/* The checkpoint to load after a restart, or NULL to start as you would by yourself. By calling this you
 * promise to load it. The text lasts as long as the process. */
TG_TRAIN_API const char *tg_train_resume_point(void);

/* One file being saved. Whenever the process or the machine dies, the file is its old self or its new self.
 * One thread at a time may use a save. */
typedef struct tg_train_save tg_train_save;

/* NULL on failure. Otherwise end it with one call of commit or abandon, which frees it. */
TG_TRAIN_API tg_train_save *tg_train_save_begin(const char *path);
/* Where to write the file. The text belongs to the save. */
TG_TRAIN_API const char *tg_train_save_path(const tg_train_save *save);
/* Call once the file is written and closed. Returns 0, or -1 on failure, which leaves the old file. */
TG_TRAIN_API int tg_train_save_commit(tg_train_save *save);
/* Call if the writing failed: it leaves the old file. Accepts NULL. */
TG_TRAIN_API void tg_train_save_abandon(tg_train_save *save);

/* Why this thread's last failed call failed. The text lasts until its next failure. */
TG_TRAIN_API const char *tg_train_error(void);

#ifdef __cplusplus
}
#endif

#endif
