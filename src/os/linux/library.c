#include "os/library.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void *tg_library_open(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

bool tg_library_find(void *library, const char *name, void *function) {
    void *address = library ? dlsym(library, name) : NULL;
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

typedef struct {
    char *out;
    const char *prefix;
} search;

static int match_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    const search *wanted = context;
    return tg_text_starts_with(tg_path_name(library->dlpi_name), wanted->prefix) &&
           tg_text_format(wanted->out, TG_PATH_MAX, "%s", library->dlpi_name);
}

bool tg_library_find_loaded(char *out, const char *prefix) {
    return dl_iterate_phdr(match_library, &(search){out, prefix}) != 0;
}

bool tg_library_read_variable(char *out, const char *name) {
    const char *value = getenv(name);
    return value && value[0] && tg_text_format(out, TG_PATH_MAX, "%s", value);
}

static void *run_thread(void *work) {
    ((void (*)(void))work)();
    return NULL;
}

bool tg_library_start_thread(void (*work)(void)) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, run_thread, (void *)work) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started && pthread_detach(thread) == 0;
}
