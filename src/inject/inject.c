#include "inject/inject.h"

#include <string.h>

#include "model/remedy.h"
#include "os/gpu_code.h"
#include "os/library.h"

/* The driver calls this, by name, from the program's first cuInit. */
TG_EXPORT int InitializeInjection(void);

static bool is_in_force(const char *remedy) {
    char list[TG_PATH_MAX];
    if (!tg_library_read_variable(list, TG_REMEDIES_VARIABLE))
        return false;
    for (const char *word = list; *word; word += strcspn(word, " "), word += strspn(word, " "))
        if (strcspn(word, " =") == strlen(remedy) && strncmp(word, remedy, strlen(remedy)) == 0)
            return true;
    return false;
}

int InitializeInjection(void) {
    static bool called;
    char path[TG_PATH_MAX];
    if (called)
        return 1;
    called = true;
    tg_inject_join_supervisor();
    void *driver = tg_library_find_loaded(path, tg_gpu_code_driver) ? tg_library_open(path) : NULL;
    if (is_in_force("blocking-wait"))
        tg_inject_blocking_wait(driver);
    if (is_in_force("polling-wait"))
        tg_inject_polling_wait(driver);
    return 1;
}
