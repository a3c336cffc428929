#include "cli/sources.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/toml.h"
#include "base/words.h"
#include "cli/cli.h"
#include "os/owner.h"
#include "os/shell.h"
#include "os/startup.h"

#define PREFIX "TRAINGUARD_"

enum { MOST_OPTIONS = 64, LONGEST_NAME = 64 };

static struct {
    const tg_sources_request *request;
    char file[TG_PATH_MAX];
    char **kept;             /* the text that options point to */
    int lines[MOST_OPTIONS]; /* in the file, by row */
} state;

int tg_sources_line(const tg_option *option) {
    return state.lines[option - tg_supervision_table];
}

const char *tg_sources_file(void) {
    return state.file;
}

const tg_option *tg_sources_option(const char *name) {
    TG_EACH_OPTION (option, tg_supervision_table) {
        if (strcmp(option->name, name) == 0)
            return option;
    }
    return NULL;
}

static void add_usual_variable(tg_text *text, const tg_option *option) {
    tg_text_add(text, PREFIX);
    for (const char *letter = option->name + 2; *letter; letter++)
        tg_text_add(text, "%c", *letter == '-' ? '_' : toupper((unsigned char)*letter));
}

void tg_sources_add_variable(tg_text *text, const tg_option *option) {
    if (option->variable)
        tg_text_add(text, "%s", option->variable);
    else
        add_usual_variable(text, option);
}

static int fold(char letter) {
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* How many letters must be added, dropped or changed. `known` is shorter than LONGEST_NAME. */
static size_t distance(const char *word, const char *known) {
    size_t row[LONGEST_NAME], length = strlen(known);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *word; word++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t changed = diagonal + (fold(*word) != fold(known[i - 1]));
            size_t moved = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            diagonal = row[i];
            row[i] = changed < moved ? changed : moved;
        }
    }
    return row[length];
}

/* The setting nearest to a key, or the flag that is spelled just so. */
static const tg_option *find_nearest(const char *key, size_t *least) {
    const tg_option *nearest = tg_supervision_table;
    *least = SIZE_MAX;
    TG_EACH_OPTION (option, tg_supervision_table) {
        size_t edits = distance(key, option->name + 2);
        if (edits < *least && (!edits || !option->flag_only)) {
            *least = edits;
            nearest = option;
        }
    }
    return nearest;
}

static bool is_open_to(const tg_option *option, tg_source source) {
    TG_EACH_OPTION (other, tg_supervision_table) {
        if ((other == option || (option->rivals && other->rivals == option->rivals)) &&
            *tg_option_source(other) > source)
            return false;
    }
    return !state.request->is_wanted || state.request->is_wanted(option);
}

static bool is_path(const tg_option *option) {
    return option->value && strcmp(option->value, "PATH") == 0;
}

static bool is_among(const char *word, const char *const *words) {
    for (; *words; words++)
        if (distance(word, *words) == 0)
            return true;
    return false;
}

static bool store(const tg_option *option, const char *value, tg_source source, tg_error *error) {
    static const char *const no[] = {"false", "0", "no", "off", NULL}, *const yes[] = {"true", "1", "yes",
                                                                                       "on", NULL};
    char path[TG_PATH_MAX];
    if (option->flag) {
        *option->flag = !is_among(value, no);
        return !*option->flag || source == TG_FROM_VARIABLE || is_among(value, yes) ||
               tg_fail(error, TG_ERROR_OTHER, "takes true or false, not '%s'", value);
    }
    if (source == TG_FROM_FILE && is_path(option) && value[0] && !tg_path_is_rooted(value)) {
        tg_path_parent(path, state.file);
        if (!tg_path_join(path, path, value, error))
            return false;
        value = path;
    }
    return (tg_words_add(&state.kept, "%s", value) || tg_fail_no_memory(error)) &&
           tg_option_store(option, state.kept[tg_words_count(state.kept) - 1], error);
}

static bool set(const tg_option *option, char *const *values, tg_source source, tg_error *error) {
    if (!is_open_to(option, source))
        return true;
    *tg_option_source(option) = source;
    for (tg_error failure; values && *values; values++)
        if (!store(option, *values, source, &failure))
            return tg_fail(error, failure.kind, "%s %s", option->name + 2, failure.text);
    return state.request->accept(error);
}

/* Returns NULL for one that is not set, or empty. */
static const char *read_variable(const char *name, char *buffer, size_t size) {
    return uv_os_getenv(name, buffer, &size) == 0 && buffer[0] ? buffer : NULL;
}

static bool set_from_variable(const tg_option *option, const char *value, tg_error *error) {
    const char *separators = !option->list ? "" : is_path(option) ? tg_startup_path_separator : " \t\r\n";
    char **values = NULL;
    bool ok = strlen(value) <= TG_TOML_LONGEST_VALUE ||
              tg_fail(error, TG_ERROR_OTHER, "it is over %d bytes", TG_TOML_LONGEST_VALUE);
    for (size_t length; ok && *(value += strspn(value, separators)); value += length) {
        /* A file of variables from Windows leaves a CR, and `set NAME=1 && ...` a blank. */
        size_t kept = length = strcspn(value, separators);
        while (kept && strchr(" \r\n", value[kept - 1]))
            kept--;
        ok = tg_words_add(&values, "%.*s", (int)kept, value) || tg_fail_no_memory(error);
    }
    ok = ok && set(option, values, TG_FROM_VARIABLE, error);
    tg_words_free(&values);
    return ok;
}

static bool names_a_choice(const tg_option *option, const char *value) {
    return option->choice && tg_text_find_name(value, option->names) >= 0;
}

static bool take_variable(const char *name, const char *value, tg_error *error) {
    char buffer[LONGEST_NAME];
    TG_EACH_OPTION (option, tg_supervision_table) {
        tg_text variable = TG_TEXT(buffer);
        tg_sources_add_variable(&variable, option);
        if (option->flag_only || distance(name, buffer) != 0)
            continue;
        if (!option->of_machine)
            uv_os_unsetenv(name);
        return !value[0] || set_from_variable(option, value, error) || tg_error_context(error, "%s", name);
    }
    size_t edits;
    const tg_option *nearest = find_nearest(name + strlen(PREFIX), &edits);
    tg_text meant = TG_TEXT(buffer);
    tg_sources_add_variable(&meant, nearest);
    if (!edits && !nearest->flag_only && names_a_choice(nearest, value))
        return tg_fail(error, TG_ERROR_OTHER, "%s is a variable that we set for the job. Set %s=%s instead",
                       name, buffer, value);
    if (edits && edits <= strlen(nearest->name) / 6 && !nearest->variable)
        tg_cli_say("%s is no setting; did you mean %s?", name, buffer);
    return true;
}

static bool load_variables(tg_error *error) {
    uv_env_item_t *items = NULL;
    int count = 0, failure = uv_os_environ(&items, &count);
    bool ok =
        !failure || tg_fail(error, TG_ERROR_OTHER, "cannot read the environment: %s", uv_strerror(failure));
    for (int i = 0; ok && i < count; i++) {
        tg_shell_fold_name(items[i].name);
        if (tg_text_starts_with(items[i].name, PREFIX))
            ok = take_variable(items[i].name, items[i].value, error);
    }
    uv_os_free_environ(items, count);
    return ok;
}

static bool take_entry(void *context, const tg_toml_entry *entry, tg_error *error) {
    (void)context;
    size_t edits;
    const tg_option *option = find_nearest(entry->key, &edits);
    int *line = &state.lines[option - tg_supervision_table];
    if (edits)
        return tg_fail(error, TG_ERROR_OTHER,
                       "there is no setting '%s'; the nearest is '%s'. `trainguard run --help` lists them",
                       entry->key, option->name + 2);
    if (option->flag_only)
        return tg_fail(error, TG_ERROR_OTHER, "%s can be given only on the command line", option->name);
    if (*line)
        return tg_fail(error, TG_ERROR_OTHER, "%s is set on line %d already", entry->key, *line);
    if (entry->is_list && !option->list)
        return tg_fail(error, TG_ERROR_OTHER, "%s takes one value, not a list", entry->key);
    *line = entry->line;
    return set(option, entry->values, TG_FROM_FILE, error);
}

/* The nearest. Since a file can name a command, one that somebody else could have written is passed over. */
static void find_file(const char *start) {
    char folder[TG_PATH_MAX], above[TG_PATH_MAX], path[TG_PATH_MAX];
    tg_error why;
    if (!tg_path_resolve(above, start, NULL))
        return;
    do {
        TG_FORMAT(folder, "%s", above);
        if (tg_path_join(path, folder, TG_SOURCES_FILE, NULL) && tg_file_exists(path)) {
            if (tg_owner_is_trusted(path, &why)) {
                TG_FORMAT(state.file, "%s", path);
                return;
            }
            tg_cli_say("not using %s: %s. If you trust it, name it with --config", path, why.text);
        }
        tg_path_parent(above, folder);
    } while (strlen(above) < strlen(folder) && strcmp(above, ".") != 0);
}

static bool load_file(tg_error *error) {
    static char bytes[TG_TOML_LARGEST + 2];
    size_t size;
    int line;
    tg_file_info info;
    return tg_file_describe(state.file, &info, error) &&
           (info.kind == TG_FILE_REGULAR || tg_fail(error, TG_ERROR_OTHER, "%s is not a file", state.file)) &&
           tg_file_read_part(state.file, 0, bytes, TG_TOML_LARGEST + 1, &size, error) &&
           (tg_toml_read(bytes, size, take_entry, NULL, &line, error) ||
            tg_error_context(error, "%s:%d", state.file, line));
}

static void tell_of_file(void) {
    tg_text keys = TG_TEXT_OF(1024);
    TG_EACH_OPTION (option, tg_supervision_table) {
        if (*tg_option_source(option) == TG_FROM_FILE)
            tg_text_add(&keys, "%s%s", keys.length ? ", " : "", option->name + 2);
    }
    if (keys.length)
        tg_cli_say("using %s: %s", state.file, keys.data);
}

bool tg_sources_load(const tg_sources_request *request, tg_error *error) {
    char buffer[TG_PATH_MAX];
    const char *named = tg_supervision.config
                            ? tg_supervision.config
                            : read_variable(TG_SOURCES_FILE_VARIABLE, buffer, sizeof buffer);
    state.request = request;
    uv_os_unsetenv(TG_SOURCES_FILE_VARIABLE);
    if (!load_variables(error))
        return false;
    if (tg_supervision.no_config)
        return true;
    if (!named)
        find_file(request->folder);
    else if (!tg_path_absolute(state.file, named, error))
        return false;
    if (state.file[0] && !load_file(error))
        return false;
    if (!request->quiet)
        tell_of_file();
    return true;
}
