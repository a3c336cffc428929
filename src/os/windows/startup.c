#include "os/startup.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#include <shellapi.h>

#include "os/ending.h"
#include "os/file.h"
#include "os/windows/wide.h"

const char tg_startup_library_name[] = "libtrainguard.dll";
const char tg_startup_path_separator[] = ";";

static struct {
    HANDLE screen;
    DWORD mode;
    UINT code_page;
} console;

static void restore_console(void) {
    fflush(NULL);
    SetConsoleMode(console.screen, console.mode);
    SetConsoleOutputCP(console.code_page);
}

/* We and the job write UTF-8 and colour codes. Both settings are the console's, and would outlast us. */
static void prepare_console(void) {
    tg_file errors = tg_file_standard(TG_STANDARD_ERROR);
    console.screen = (HANDLE)(tg_file_is_terminal(errors) ? errors : tg_file_standard(TG_STANDARD_OUTPUT));
    if (!GetConsoleMode(console.screen, &console.mode))
        return;
    console.code_page = GetConsoleOutputCP();
    atexit(restore_console);
    SetConsoleMode(console.screen,
                   console.mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    SetConsoleOutputCP(CP_UTF8);
}

/* A scheduled task or a service has none. */
static void ensure_stream(DWORD name) {
    if (GetFileType(GetStdHandle(name)) == FILE_TYPE_UNKNOWN)
        SetStdHandle(name, CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE,
                                       FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL));
}

static void *need(void *memory) {
    if (!memory)
        ExitProcess(TG_EXIT_OWN_FAILURE);
    return memory;
}

char **tg_startup(int *count, char **arguments) {
    /* No dialog for a crash or a missing DLL, since nobody may be there to close it. The job
     * inherits this. */
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    ensure_stream(STD_INPUT_HANDLE);
    ensure_stream(STD_OUTPUT_HANDLE);
    ensure_stream(STD_ERROR_HANDLE);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    prepare_console();

    wchar_t **wide = need(CommandLineToArgvW(GetCommandLineW(), count));
    arguments = need(calloc((size_t)*count + 1, sizeof *arguments));
    for (int i = 0; i < *count; i++) {
        size_t capacity = 3 * wcslen(wide[i]) + 1;
        tg_wide_to_text(arguments[i] = need(malloc(capacity)), capacity, wide[i]);
    }
    LocalFree(wide);
    return arguments;
}

const char *tg_startup_program(void) {
    static _Thread_local char path[TG_PATH_MAX];
    wchar_t wide[TG_PATH_MAX];
    if (!path[0] && GetModuleFileNameW(NULL, wide, TG_PATH_MAX))
        tg_wide_to_text(path, sizeof path, wide);
    return path;
}

/* libuv has put it in a job object that ends with the supervisor. */
void tg_startup_become_helper(void) {
    FreeConsole();
}
