/* Another process and its threads, as the files that inspect them need them. */
#pragma once

#include <windows.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller closes both handles. NULL when it has ended, or may not be read. `thread` 0 is the first. */
HANDLE tg_remote_open(int64_t pid, DWORD more_rights);
HANDLE tg_remote_open_thread(HANDLE process, int64_t thread);
/* Oldest first, until `visit` returns false. Each handle is valid during its visit. */
void tg_remote_threads(HANDLE process, bool (*visit)(void *context, HANDLE thread), void *context);
/* Reads another process's memory as tg_memory_read_some does. */
size_t tg_remote_read(HANDLE process, uint64_t address, void *buffer, size_t size);
/* The file name, in lower case, of the module whose code is at `address`. False when that is not code. */
bool tg_remote_code_name(HANDLE process, uint64_t address, char *name, size_t size);
/* The same for any address in a mapped file. Prefer it: under Wine the process itself answers whether an
 * address is code, and the caller waits for ever if it is killed meanwhile. */
bool tg_remote_file_name(HANDLE process, uint64_t address, char *name, size_t size);
/* From its PEB's RTL_USER_PROCESS_PARAMETERS. Zeros where they cannot be read. */
typedef struct {
    uint64_t parent, console, input;
    uint64_t command, command_bytes; /* UTF-16 */
} tg_remote_parameters;
tg_remote_parameters tg_remote_read_parameters(HANDLE process);

/* Calls `look` while the thread is suspended. Returns how many others had suspended it, or -1 on failure. */
int tg_remote_pause(HANDLE thread, void (*look)(void *context, const CONTEXT *registers), void *context);

/* A function that no import library need have, or NULL. Cast it to its own type. */
typedef void (*tg_function)(void);
tg_function tg_remote_function(const wchar_t *module, const char *name);
/* To UTF-8, keeping the end of what does not fit. */
void tg_remote_narrow(const wchar_t *wide, char *out, size_t size);
