/* Always a pipe. A pseudo console would take the job off the real one, with its keys and its Ctrl-C, and
 * would give us a repainted screen in place of the job's bytes. A pipe that leads to the console has a name
 * that says so, by which the Python layer knows to treat it as one. */
#include "os/stream.h"

#include <stdatomic.h>

#include "base/text.h"
#include "os/error.h"
#include "os/windows/handle.h"

enum { PIPE_SIZE = 65536 };

bool tg_stream_open(tg_file like, tg_file *ours, tg_file *theirs, tg_error *error) {
    static atomic_uint serial;
    char name[80];
    TG_FORMAT(name, "\\\\.\\pipe\\trainguard-%s-%lu-%u", tg_file_is_terminal(like) ? "console" : "output",
              GetCurrentProcessId(), atomic_fetch_add(&serial, 1));
    *ours = (tg_file)CreateNamedPipeA(name, PIPE_ACCESS_INBOUND | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                      PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_SIZE, PIPE_SIZE, 0, NULL);
    if (*ours != TG_NO_FILE)
        *theirs =
            (tg_file)CreateFileA(name, GENERIC_WRITE | FILE_READ_ATTRIBUTES, 0, NULL, OPEN_EXISTING, 0, NULL);
    if (*ours != TG_NO_FILE && *theirs != TG_NO_FILE)
        return true;
    tg_file_close(ours);
    return tg_os_fail(error, "cannot make a pipe");
}

void tg_stream_relay_for_ever(tg_file ours, tg_file destination) {
    (void)ours, (void)destination;
}

static bool leads_to_console(tg_file file) {
    static const wchar_t mark[] = L"\\trainguard-console-";
    struct { /* FILE_NAME_INFO */
        DWORD size;
        wchar_t name[80];
    } pipe = {0};
    return GetFileType((HANDLE)file) == FILE_TYPE_PIPE &&
           GetFileInformationByHandleEx((HANDLE)file, FileNameInfo, &pipe, sizeof pipe) &&
           wcsncmp(pipe.name, mark, TG_COUNT(mark) - 1) == 0;
}

bool tg_stream_size(tg_file terminal, tg_terminal_size *size) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!GetConsoleScreenBufferInfo((HANDLE)terminal, &screen))
        return false;
    *size = (tg_terminal_size){.columns = screen.srWindow.Right - screen.srWindow.Left + 1,
                               .lines = screen.srWindow.Bottom - screen.srWindow.Top + 1};
    return true;
}

bool tg_stream_poses_as_terminal(tg_file file, tg_terminal_size *size) {
    if (!leads_to_console(file))
        return false;
    HANDLE console = CreateFileW(L"CONOUT$", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                 NULL, OPEN_EXISTING, 0, NULL);
    if (!tg_stream_size((tg_file)console, size))
        *size = (tg_terminal_size){.columns = 80, .lines = 24};
    tg_handle_close(console);
    return true;
}

/* The job asks the console itself. */
void tg_stream_resize(tg_file ours, tg_file like) {
    (void)ours, (void)like;
}

bool tg_stream_is_same(tg_file first, tg_file second) {
    typedef BOOL WINAPI comparison(HANDLE, HANDLE);
    /* mingw-w64 has no import library for it. */
    comparison *same_object =
        (comparison *)(void (*)(void))GetProcAddress(GetModuleHandleW(L"kernelbase"), "CompareObjectHandles");
    return first == second || (tg_file_is_terminal(first) && tg_file_is_terminal(second)) ||
           (same_object && same_object((HANDLE)first, (HANDLE)second));
}

bool tg_stream_detach(tg_file *errors, tg_error *error) {
    HANDLE nowhere = CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                 NULL, OPEN_EXISTING, 0, NULL);
    *errors = tg_file_standard(TG_STANDARD_ERROR);
    return (nowhere != INVALID_HANDLE_VALUE && SetStdHandle(STD_INPUT_HANDLE, nowhere) &&
            SetStdHandle(STD_OUTPUT_HANDLE, nowhere) && SetStdHandle(STD_ERROR_HANDLE, nowhere)) ||
           tg_os_fail(error, "cannot redirect the standard streams");
}
