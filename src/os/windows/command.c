#include "os/windows/command.h"

#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "base/text.h"
#include "base/words.h"
#include "os/error.h"
#include "os/windows/wide.h"

/* In characters, each of which is up to three bytes. */
enum { LONGEST_LINE = 32766, LONGEST_BATCH_LINE = 8191, LINE_BYTES = 3 * LONGEST_LINE + 1 };

/* cmd.exe has no escape for a percent sign on its command line, but does not expand what it has expanded. */
#define PERCENT "TRAINGUARD_PERCENT"

static bool has_extension(const char *path, const char *one, const char *other) {
    const char *dot = strrchr(tg_path_name(path), '.');
    return dot && (_stricmp(dot, one) == 0 || _stricmp(dot, other) == 0);
}

static bool is_batch(const char *path) {
    return has_extension(path, ".bat", ".cmd");
}

static bool is_runnable(const char *path) {
    return is_batch(path) || has_extension(path, ".exe", ".com");
}

/* By its attributes alone: the Microsoft Store's python.exe is an alias that cannot be opened. */
static bool is_file(const char *path) {
    wchar_t wide[TG_PATH_MAX];
    return tg_wide_from_path(wide, path) && !(GetFileAttributesW(wide) & FILE_ATTRIBUTE_DIRECTORY);
}

/* For the caller to free; NULL when it is not set. */
static char *read_variable(const wchar_t *name) {
    DWORD length = GetEnvironmentVariableW(name, NULL, 0);
    wchar_t *value = length ? calloc(length, sizeof *value) : NULL;
    char *text = value ? calloc(length, 3) : NULL;
    if (text && GetEnvironmentVariableW(name, value, length) < length)
        tg_wide_to_text(text, 3 * (size_t)length, value);
    free(value);
    return text;
}

static bool find_in(char *out, const char *folder, const char *name, const char *extensions) {
    char stem[TG_PATH_MAX], path[TG_PATH_MAX];
    if (!tg_path_join(stem, folder, name, NULL))
        return false;
    if (is_runnable(stem) && is_file(stem))
        return tg_path_absolute(out, stem, NULL);
    for (size_t length; *extensions; extensions += length + (extensions[length] != '\0')) {
        length = strcspn(extensions, ";");
        if (TG_FORMAT(path, "%s%.*s", stem, (int)length, extensions) && is_runnable(path) && is_file(path)) {
            _strlwr(path + strlen(stem)); /* or Python's sys.executable would end in .EXE */
            return tg_path_absolute(out, path, NULL);
        }
    }
    return false;
}

/* CreateProcess would look beside trainguard.exe first, and so could pick another Python than the shell does.
 * We look on PATH, as PowerShell does, and then in the working folder, for those used to cmd.exe. */
static bool find_program(char *out, const char *name, tg_error *error) {
    char *folders = tg_path_name(name) == name ? read_variable(L"PATH") : NULL;
    char *listed = read_variable(L"PATHEXT");
    const char *extensions = listed ? listed : ".COM;.EXE;.BAT;.CMD";
    bool found = false;
    for (const char *at = folders; at && *at && !found; at += *at == ';') {
        tg_text text = TG_TEXT_OF(TG_PATH_MAX);
        for (bool quoted = false; *at && (quoted || *at != ';'); at++) {
            quoted ^= *at == '"';
            tg_text_add_bytes(&text, at, *at != '"');
        }
        found = text.length && find_in(out, text.data, name, extensions);
    }
    found = found || find_in(out, "", name, extensions);
    free(folders);
    free(listed);
    if (found)
        return true;
    if (is_file(name))
        return tg_fail(error, TG_ERROR_OTHER,
                       "cannot run %s: it is no .exe, .bat or .cmd. Put its interpreter first, as in: %s %s",
                       name, has_extension(name, ".ps1", ".ps1") ? "powershell -File" : "python", name);
    return tg_fail(error, TG_ERROR_NOT_FOUND, "%s: command not found", name);
}

/* By the C runtime's rule, backslashes are special only before a quote. For cmd.exe a quote is doubled, since
 * it would take \" for the end of the quoted text, and what follows for its own syntax. */
static void add_word(tg_text *line, const char *word, bool batch) {
    bool quoted = !*word || strpbrk(word, batch ? " \t\"&|<>^()%!,;=`'@" : " \t\r\n\v\"");
    tg_text_add_bytes(line, "\"", quoted);
    for (size_t backslashes = 0;; word++) {
        for (; backslashes && (*word == '"' || (!*word && quoted)); backslashes--)
            tg_text_add(line, "\\");
        if (!*word)
            break;
        backslashes = *word == '\\' ? backslashes + 1 : 0;
        if (*word == '"')
            tg_text_add(line, "%s", batch ? "\"\"" : "\\\"");
        else if (*word == '%' && batch)
            tg_text_add(line, "%s", "%" PERCENT "%");
        else
            tg_text_add_bytes(line, word, 1);
    }
    tg_text_add_bytes(line, "\"", quoted);
}

static bool make_line(tg_windows_command *command, const char *program, char *const *arguments,
                      tg_error *error) {
    bool batch = is_batch(program);
    for (char *const *word = arguments + 1; batch && *word; word++)
        if (strpbrk(*word, "\r\n"))
            return tg_fail(error, TG_ERROR_OTHER,
                           "cannot run %s: a batch file takes no line break in an argument", arguments[0]);
    char *buffer = malloc(LINE_BYTES);
    if (!buffer)
        return tg_fail_no_memory(error);
    tg_text line = tg_text_over(buffer, LINE_BYTES);
    tg_text_add(&line, "%s", batch ? "cmd.exe /d /e:on /v:off /s /c \"" : "");
    add_word(&line, program, batch);
    for (char *const *word = arguments + 1; *word; word++) {
        tg_text_add(&line, " ");
        add_word(&line, *word, batch);
    }
    tg_text_add_bytes(&line, "\"", batch);
    command->line = line.cut ? NULL : tg_wide_copy(buffer);
    free(buffer);
    int longest = batch ? LONGEST_BATCH_LINE : LONGEST_LINE;
    if (line.cut || (command->line && wcslen(command->line) > (size_t)longest))
        return tg_fail(error, TG_ERROR_OTHER,
                       "cannot run %s: Windows takes a command of %s characters at most", arguments[0],
                       tg_text_count(longest).text);
    return command->line || tg_os_fail(error, "cannot run %s", arguments[0]);
}

/* A name may start with '=': each drive's working folder is kept as "=C:". */
static int compare_names(const void *first, const void *second) {
    const wchar_t *one = *(const wchar_t *const *)first, *other = *(const wchar_t *const *)second;
    return CompareStringOrdinal(one, (int)wcscspn(one + 1, L"=") + 1, other,
                                (int)wcscspn(other + 1, L"=") + 1, TRUE) -
           CSTR_EQUAL;
}

/* Our own variables with `added` put in, whatever the case of their names, and sorted as Windows wants. */
static wchar_t *make_environment(char *const *added, bool batch) {
    wchar_t *ours = GetEnvironmentStringsW(), *block = NULL;
    size_t owned = tg_words_count(added) + batch, count = owned, size = 2;
    for (const wchar_t *entry = ours; entry && *entry; entry += wcslen(entry) + 1)
        count++;
    wchar_t **entries = ours ? calloc(2 * count + 1, sizeof *entries) : NULL;
    if (!entries)
        goto done;
    wchar_t **sorted = entries + owned;
    for (count = 0; count < owned; count++)
        if (!(sorted[count] = entries[count] = tg_wide_copy(added[count] ? added[count] : PERCENT "=%")))
            goto done;
    qsort(entries, owned, sizeof *entries, compare_names);
    for (wchar_t *entry = ours; *entry; entry += wcslen(entry) + 1)
        if (!bsearch(&entry, entries, owned, sizeof *entries, compare_names))
            sorted[count++] = entry;
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++)
        size += wcslen(sorted[i]) + 1;
    block = calloc(size, sizeof *block);
    for (size_t i = 0, at = 0; block && i < count; at += wcslen(sorted[i++]) + 1)
        wmemcpy(block + at, sorted[i], wcslen(sorted[i]));
done:
    for (size_t i = 0; entries && i < owned; i++)
        free(entries[i]);
    free(entries);
    FreeEnvironmentStringsW(ours);
    return block;
}

bool tg_windows_command_make(tg_windows_command *command, char *const *arguments, char *const *variables,
                             tg_error *error) {
    char program[TG_PATH_MAX] = "";
    *command = (tg_windows_command){0};
    if (!find_program(program, arguments[0], error) || !make_line(command, program, arguments, error))
        return false;
    bool batch = is_batch(program);
    if (batch) {
        wchar_t system[MAX_PATH];
        if (!GetSystemDirectoryW(system, MAX_PATH) || !tg_wide_to_path(program, system) ||
            !tg_path_join(program, program, "cmd.exe", NULL))
            return tg_os_fail(error, "cannot find cmd.exe");
    }
    command->program = tg_wide_copy(program);
    command->environment = make_environment(variables, batch);
    return (command->program && command->environment) || tg_os_fail(error, "cannot run %s", arguments[0]);
}

void tg_windows_command_free(tg_windows_command *command) {
    free(command->program);
    free(command->line);
    free(command->environment);
}
