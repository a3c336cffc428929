/* A trainer that uses trainguard.h and nothing else of ours.
 *
 * c_trainer STEPS [FAULT@STEP...] saves its step in state.bin every 10 steps. The Nth fault strikes in the
 * Nth attempt: segfault, hang, torn (it dies in the middle of that step's save) or forget (it ignores its
 * resume point). `c_trainer threads` and `c_trainer mistakes` exercise the calls themselves. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "trainguard.h"

enum { THREADS = 4, STEPS_PER_THREAD = 20000 };

static const char *fault = "";

static int strikes(const char *kind, long long step) {
    char word[64];
    snprintf(word, sizeof word, "%s@%lld", kind, step);
    return strcmp(word, fault) == 0;
}

static void crash(void) {
    static int *volatile nowhere;
    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
}

static void need(int condition) {
    if (condition)
        return;
    fprintf(stderr, "failed: %s\n", tg_train_error());
    exit(1);
}

static tg_train_save *write_step(const char *path, long long step) {
    tg_train_save *save = tg_train_save_begin(path);
    need(save != NULL);
    FILE *file = fopen(tg_train_save_path(save), "wb");
    need(file && fputs("step ", file) >= 0 && fflush(file) == 0);
    if (strikes("torn", step))
        crash();
    need(fprintf(file, "%lld", step) > 0 && fclose(file) == 0);
    return save;
}

static long long load(const char *path) {
    char text[64] = "";
    FILE *file = fopen(path, "rb");
    need(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtoll(text + strlen("step "), NULL, 10);
}

static void hang(void) {
    uv_sem_t never;
    uv_sem_init(&never, 0);
    uv_sem_wait(&never);
}

static void train(long long steps) {
    const char *checkpoint = tg_train_resume_point();
    for (long long step = (checkpoint && !strikes("forget", 0) ? load(checkpoint) : 0) + 1; step <= steps;
         step++) {
        tg_train_phase(TG_TRAIN_DATA);
        if (strikes("hang", step))
            hang();
        tg_train_phase(TG_TRAIN_STEP);
        if (strikes("segfault", step))
            crash();
        printf("%lld\n", step);
        fflush(stdout);
        tg_train_step(step);
        if (step % 10 == 0)
            need(tg_train_save_commit(write_step("state.bin", step)) == 0);
    }
}

static void work(void *name) {
    for (int step = 1; step <= STEPS_PER_THREAD; step++) {
        tg_train_phase(TG_TRAIN_STEP);
        tg_train_step(step);
        if (step % (STEPS_PER_THREAD / 2) == 0)
            need(tg_train_save_commit(write_step(name, step)) == 0);
    }
}

static void work_in_threads(void) {
    static char names[THREADS][8] = {"a.bin", "b.bin", "c.bin", "d.bin"};
    uv_thread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        need(uv_thread_create(&threads[i], work, names[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        uv_thread_join(&threads[i]);
}

static void make_mistakes(void) {
    need(tg_train_save_commit(write_step("state.bin", 1)) == 0);
    tg_train_save_abandon(write_step("state.bin", 2));
    tg_train_save_abandon(NULL);
    tg_train_phase(-7);
    tg_train_phase(1000);
    tg_train_step(-1);
    need(tg_train_save_commit(tg_train_save_begin("state.bin")) == -1);
    puts(tg_train_error());
    const char *paths[] = {"missing/state.bin", ".", "", NULL};
    for (int i = 0; i < 4; i++) {
        need(!tg_train_save_begin(paths[i]));
        puts(tg_train_error());
    }
}

int main(int count, char **arguments) {
    const char *number = getenv("TRAINGUARD_ATTEMPT");
    long attempt = number ? strtol(number, NULL, 10) : 1;
    if (attempt + 1 < count)
        fault = arguments[attempt + 1];
    if (strcmp(arguments[1], "threads") == 0)
        work_in_threads();
    else if (strcmp(arguments[1], "mistakes") == 0)
        make_mistakes();
    else
        train(strtoll(arguments[1], NULL, 10));
    return 0;
}
