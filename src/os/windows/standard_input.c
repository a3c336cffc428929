#include "os/standard_input.h"

#include "os/windows/handle.h"

static struct {
    LARGE_INTEGER offset;
    DWORD pending;
} mark;

static DWORD count_pending(HANDLE input) {
    DWORD pending = 0;
    return GetFileType(input) == FILE_TYPE_PIPE && PeekNamedPipe(input, NULL, 0, NULL, &pending, NULL)
               ? pending
               : 0;
}

void tg_standard_input_mark(void) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    if (GetFileType(input) == FILE_TYPE_DISK)
        SetFilePointerEx(input, (LARGE_INTEGER){0}, &mark.offset, FILE_CURRENT);
    mark.pending = count_pending(input);
}

/* A pipe cannot be given a writer again here. */
bool tg_standard_input_rewind(void) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    if (GetFileType(input) == FILE_TYPE_DISK)
        return SetFilePointerEx(input, mark.offset, NULL, FILE_BEGIN);
    return count_pending(input) >= mark.pending;
}
