#include "os/library.h"

#include <string.h>
#include <windows.h>

#include <psapi.h>

#include "base/compiler.h"
#include "os/windows/wide.h"

void *tg_library_open(const char *name) {
    wchar_t wide[TG_PATH_MAX];
    if (!tg_wide_from_text(wide, TG_PATH_MAX, name))
        return NULL;
    /* The flag makes the loader look beside the library for those that it needs, and wants backslashes. */
    for (wchar_t *slash = wide; (slash = wcschr(slash, L'/')) != NULL;)
        *slash = L'\\';
    return LoadLibraryExW(wide, NULL, wcschr(wide, L'\\') ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
}

bool tg_library_find(void *library, const char *name, void *function) {
    FARPROC address = library ? GetProcAddress(library, name) : NULL;
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

bool tg_library_find_loaded(char *out, const char *prefix) {
    HMODULE modules[1024];
    wchar_t wide[TG_PATH_MAX];
    DWORD size;
    if (!EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size))
        return false;
    for (size_t i = 0; i < size / sizeof(HMODULE) && i < TG_COUNT(modules); i++)
        if (GetModuleFileNameW(modules[i], wide, TG_PATH_MAX) && tg_wide_to_path(out, wide) &&
            _strnicmp(tg_path_name(out), prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

bool tg_library_read_variable(char *out, const char *name) {
    wchar_t wide_name[64], wide[TG_PATH_MAX];
    DWORD length = tg_wide_from_text(wide_name, TG_COUNT(wide_name), name)
                       ? GetEnvironmentVariableW(wide_name, wide, TG_PATH_MAX)
                       : 0;
    return length > 0 && length < TG_PATH_MAX && tg_wide_to_text(out, TG_PATH_MAX, wide);
}

static DWORD WINAPI run_thread(void *work) {
    ((void (*)(void))work)();
    return 0;
}

bool tg_library_start_thread(void (*work)(void)) {
    HANDLE thread = CreateThread(NULL, 0, run_thread, (void *)work, 0, NULL);
    return thread && CloseHandle(thread);
}
