#include "os/file_access.h"

#include <string.h>
#include <windows.h>

#include "base/text.h"

enum { PATIENCE_MS = 10 * 60 * 1000 };

static HANDLE mutex;

void tg_file_access_join(const char *run_folder) {
    char name[64];
    TG_FORMAT(name, "Local\\trainguard-turn-%016llx",
              (unsigned long long)tg_text_hash(TG_HASH_START, run_folder, strlen(run_folder)));
    if (!mutex)
        mutex = CreateMutexA(NULL, FALSE, name);
}

bool tg_file_access_take(void) {
    DWORD result = mutex ? WaitForSingleObject(mutex, PATIENCE_MS) : WAIT_FAILED;
    return result == WAIT_OBJECT_0 || result == WAIT_ABANDONED;
}

void tg_file_access_end(void) {
    if (mutex)
        ReleaseMutex(mutex);
}
