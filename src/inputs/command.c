#include "inputs/command.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "inputs/paths.h"
#include "os/clock.h"
#include "os/startup.h"

#define SCRIPT_VARIABLE "TRAINGUARD_SCRIPT"

enum { LONGEST_VARIABLE = 120 << 10, MOST_NAMED = 256 };

static bool is_shell(const char *program) {
    static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh"};
    for (size_t i = 0; i < TG_COUNT(shells); i++)
        if (strcmp(tg_path_name(program), shells[i]) == 0)
            return true;
    return false;
}

/* Adds the words of a "#!" line, from its interpreter on. False unless that is a shell. */
static bool add_shell_of(char ***words, const char *script) {
    char line[256], **all = NULL;
    if (tg_text_starts_with(script, "#!"))
        TG_FORMAT(line, "%.*s", (int)strcspn(script + 2, "\r\n"), script + 2);
    else
        TG_FORMAT(line, "/bin/sh");
    char **word = tg_words_split(&all, line, NULL) ? all : NULL;
    while (word && *word && (strcmp(tg_path_name(*word), "env") == 0 || strcmp(*word, "-S") == 0))
        word++;
    bool ok = word && *word && is_shell(*word);
    for (; ok && words && *word; word++)
        ok = tg_words_add(words, "%s", *word);
    tg_words_free(&all);
    return ok;
}

static bool is_file(const char *path) {
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR;
}

/* As the system finds a command's first word. */
static bool find_program(char *out, const char *word) {
    const char *folders = getenv("PATH");
    if (tg_path_name(word) != word || !folders)
        return tg_path_absolute(out, word, NULL) && is_file(out);
    for (char path[TG_PATH_MAX]; *folders; folders += strspn(folders, tg_startup_path_separator)) {
        size_t length = strcspn(folders, tg_startup_path_separator);
        if (TG_FORMAT(path, "%.*s/%s", (int)length, folders, word) && is_file(path))
            return tg_path_absolute(out, path, NULL);
        folders += length;
    }
    return false;
}

/* Where the script is among the words of `bash -eu -o pipefail run.sh`, or the line of `sh -c LINE`. */
static size_t shell_operand(char *const *command, bool *is_line) {
    size_t at = 1;
    for (*is_line = false; command[at] && strspn(command[at], "-+"); at++) {
        bool is_short = command[at][1] != '-';
        *is_line |= is_short && strchr(command[at], 'c');
        at += is_short && strpbrk(command[at], "oO") && command[at + 1];
    }
    return at;
}

static void add(tg_inputs_table *table, const char *path, tg_inputs_kind kind) {
    tg_inputs_file model = {
        .real = tg_inputs_real_hash(path), .attempt = table->attempt, .time = tg_clock_wall()};
    int named = 0;
    TG_INPUTS_EACH (file, table) {
        named += file->kind >= TG_INPUTS_BINARY;
        if (file->kind >= TG_INPUTS_BINARY &&
            (file->real == model.real || file->name == tg_inputs_hash(path)))
            return;
    }
    tg_inputs_content content;
    if (named >= MOST_NAMED || !tg_inputs_is_users(path, table->working_folder) ||
        tg_inputs_was_written(table, model.real) || !tg_inputs_read(&content, path, kind))
        return;
    bool is_text = content.bytes && strlen(content.bytes) == content.info.size;
    model.kind = is_text ? (int32_t)kind : TG_INPUTS_BINARY;
    if (is_text || kind == TG_INPUTS_SCRIPT)
        tg_inputs_add(table, &model, path, &content);
    free(content.bytes);
}

static void add_word(tg_inputs_table *table, const char *path, bool is_run) {
    tg_inputs_language language = tg_inputs_language_of(path);
    if (is_run || language == TG_LANGUAGE_SHELL || language == TG_LANGUAGE_SCRIPT)
        add(table, path, TG_INPUTS_SCRIPT);
    else if (language == TG_LANGUAGE_PYTHON || language == TG_LANGUAGE_SETTINGS)
        add(table, path, TG_INPUTS_MENTIONED);
}

/* We expand nothing. Of "$DIR/env.sh" we take what follows the variable, and look for it beside the script
 * and in the working folder. */
static bool find_word(char *out, const char *word, const char *script_folder) {
    const char *variable = strrchr(word, '$'), *rest = variable ? strchr(variable, '/') : word;
    if (!rest)
        return false;
    if (!variable && tg_path_absolute(out, word, NULL) && is_file(out))
        return true;
    rest += strspn(rest, "/");
    return (tg_path_join(out, script_folder, rest, NULL) && is_file(out)) ||
           (tg_path_absolute(out, rest, NULL) && is_file(out));
}

static void add_words_of(tg_inputs_table *table, const char *text, const char *script_folder) {
    static const char breaks[] = " \t\r\n;&|<>()=`\"'";
    char word[TG_PATH_MAX], path[TG_PATH_MAX];
    bool is_sourced = false; /* a file later in this statement is */
    for (char before = '\n'; *text;) {
        size_t length = *text == '#' ? strcspn(text, "\n") : strcspn(text, breaks);
        if (!length) {
            if (!strchr(" \t\"'", *text))
                before = *text;
            is_sourced &= *text != '\n' && *text != ';';
            text++;
            continue;
        }
        TG_FORMAT(word, "%.*s", (int)length, text);
        text += length;
        bool is_first = strchr("\n;&|(", before),
             is_found = word[0] != '#' && find_word(path, word, script_folder);
        if (is_found && before == '>')
            tg_inputs_note_write(table, tg_inputs_real_hash(path));
        else if (is_found && tg_inputs_language_of(path) != TG_LANGUAGE_PYTHON)
            add_word(table, path, is_sourced || (is_first && strchr(word, '/')));
        else if (is_found)
            add_word(table, path, false);
        is_sourced |= strcmp(word, "source") == 0 || (is_first && strcmp(word, ".") == 0);
        before =
            strcmp(word, "exec") == 0 || strcmp(word, "then") == 0 || strcmp(word, "do") == 0 ? ';' : ' ';
    }
}

void tg_inputs_add_named(tg_inputs_table *table, char *const *command) {
    char path[TG_PATH_MAX];
    bool is_line = false;
    size_t operand = is_shell(command[0]) ? shell_operand(command, &is_line) : 0;
    bool is_interpreter = operand || tg_text_starts_with(tg_path_name(command[0]), "python");
    if (!is_interpreter && find_program(path, command[0]))
        add(table, path, TG_INPUTS_SCRIPT);
    bool has_script = false; /* a later Python file is an argument of the first */
    for (size_t at = 1; command[at]; at++) {
        const char *value = strchr(command[at], '=');
        if (at == operand && is_line) {
            add_words_of(table, command[at], table->working_folder);
        } else if (tg_path_absolute(path, value && !is_file(command[at]) ? value + 1 : command[at], NULL)) {
            bool is_python = tg_inputs_language_of(path) == TG_LANGUAGE_PYTHON;
            add_word(table, path,
                     at == operand ||
                         (is_python && !has_script && !tg_text_starts_with(command[at - 1], "--config")));
            has_script |= is_python;
        }
    }
    /* Entries that this adds come later in the same walk. */
    TG_INPUTS_EACH (file, table) {
        const char *text = tg_inputs_kept(table, file);
        tg_inputs_language language = tg_inputs_language_of(tg_inputs_path(table, file));
        if (file->kind != TG_INPUTS_SCRIPT || !text || file->attempt != table->attempt ||
            language == TG_LANGUAGE_PYTHON || language == TG_LANGUAGE_SCRIPT || !add_shell_of(NULL, text))
            continue;
        tg_path_parent(path, tg_inputs_path(table, file));
        add_words_of(table, text, path);
    }
}

const tg_inputs_file *tg_inputs_shell_script(tg_inputs_table *table, char *const *command) {
    char path[TG_PATH_MAX];
    bool is_line = false;
    size_t operand = is_shell(command[0]) ? shell_operand(command, &is_line) : 0;
    if (is_line || !command[operand])
        return NULL;
    bool is_on_path = !operand && tg_path_name(command[0]) == command[0];
    if (is_on_path ? !find_program(path, command[0]) : !tg_path_absolute(path, command[operand], NULL))
        return NULL;
    const tg_inputs_file *file = tg_inputs_find(table, TG_INPUTS_SCRIPT, tg_inputs_hash(path), 0);
    const char *text = file ? tg_inputs_kept(table, file) : NULL;
    return text && file->size < LONGEST_VARIABLE && (operand || add_shell_of(NULL, text)) ? file : NULL;
}

/* A shell that is given its text has no BASH_SOURCE. In a script that is run and not sourced, $0 is
 * the same. */
static bool add_text(char ***variables, const char *text) {
    static const char name[] = "BASH_SOURCE";
    size_t size = strlen(text) + 1;
    char *buffer = malloc(size);
    if (!buffer)
        return false;
    tg_text out = tg_text_over(buffer, size);
    for (const char *at; (at = strstr(text, name));) {
        const char *after = at + strlen(name);
        bool is_first = tg_text_starts_with(after, "[0]") || *after != '[';
        bool is_expanded = at > text && (at[-1] == '$' || at[-1] == '{');
        tg_text_add(&out, "%.*s%s", (int)(at - text), text, is_first && is_expanded ? "0" : name);
        text = is_first && is_expanded && *after == '[' ? after + strlen("[0]") : after;
    }
    bool ok = tg_words_add(variables, SCRIPT_VARIABLE "=%s%s", buffer, text);
    free(buffer);
    return ok;
}

/* The shell's -c lets us choose $0. The text travels in a variable, which other users cannot read. */
bool tg_inputs_run_kept_script(tg_inputs_table *table, char ***arguments, char ***variables) {
    char *const *command = *arguments;
    const tg_inputs_file *file = tg_inputs_shell_script(table, command);
    if (!file)
        return false;
    const char *text = tg_inputs_kept(table, file);
    char **words = NULL;
    bool is_line, ok = true;
    size_t operand = is_shell(command[0]) ? shell_operand(command, &is_line) : 0;
    for (size_t at = 0; ok && at < operand; at++)
        ok = strcmp(command[at], "--") == 0 || tg_words_add(&words, "%s", command[at]);
    bool is_on_path = !operand && tg_path_name(command[0]) == command[0];
    ok = ok && (operand || add_shell_of(&words, text)) && tg_words_add(&words, "-c") &&
         tg_words_add(&words, "eval \"unset " SCRIPT_VARIABLE "; $" SCRIPT_VARIABLE "\"") &&
         tg_words_add(&words, "%s", is_on_path ? tg_inputs_path(table, file) : command[operand]);
    for (size_t at = operand + 1; ok && command[at]; at++)
        ok = tg_words_add(&words, "%s", command[at]);
    tg_words_free(arguments);
    *arguments = words;
    return ok && add_text(variables, text);
}
