#include "inputs/paths.h"

#include <string.h>

#include "base/text.h"
#include "os/path.h"

static const char separators[] = "/\\";

/* `list` has a blank before and after each of its words. */
static bool lists(const char *list, const char *word, size_t length) {
    char wanted[32];
    return length && TG_FORMAT(wanted, " %.*s ", (int)length, word) && strstr(list, wanted);
}

tg_inputs_language tg_inputs_language_of(const char *path) {
    static const char *const endings[] = {
        [TG_LANGUAGE_OTHER] = "",
        [TG_LANGUAGE_PYTHON] = " py pyw ",
        [TG_LANGUAGE_SHELL] = " sh bash zsh sbatch slurm ",
        [TG_LANGUAGE_SCRIPT] = " R jl lua pl js bat cmd ps1 ",
        [TG_LANGUAGE_SETTINGS] = " yaml yml toml ini cfg conf config env args flags gin jsonnet prototxt ",
        [TG_LANGUAGE_PLAIN] = " json json5 jsonc txt xml j2 jinja jinja2 md prompt ipynb "};
    const char *name = tg_path_name(path), *dot = strrchr(name, '.');
    if (tg_text_starts_with(name, ".env"))
        return TG_LANGUAGE_SETTINGS;
    if (!dot)
        return TG_LANGUAGE_PLAIN;
    for (size_t language = 0; language < TG_COUNT(endings); language++)
        if (lists(endings[language], dot + 1, strlen(dot + 1)))
            return (tg_inputs_language)language;
    return TG_LANGUAGE_OTHER;
}

const char *tg_inputs_shown(const char *path, const char *working_folder) {
    size_t length = strlen(working_folder);
    bool is_inside = strncmp(path, working_folder, length) == 0 && strspn(path + length, separators);
    return is_inside ? path + length + 1 : path;
}

bool tg_inputs_is_users(const char *path, const char *working_folder) {
    static const char *const systems[] = {
        "/proc/",      "/sys/",         "/dev/",          "/etc/",          "/run/",      "/var/run/",
        "/bin/",       "/sbin/",        "/lib/",          "/usr/bin/",      "/usr/sbin/", "/usr/lib",
        "/usr/share/", "/usr/include/", "/usr/local/lib", "/usr/local/cuda"};
    const char *below = tg_inputs_shown(path, working_folder);
    for (size_t i = 0; below == path && i < TG_COUNT(systems); i++)
        if (tg_text_starts_with(path, systems[i]))
            return false;
    /* A folder that also holds the working folder says nothing: a project may live under a hidden one. */
    size_t shared = 0;
    while (path[shared] && path[shared] == working_folder[shared])
        shared++;
    size_t length;
    for (const char *part = path; part[length = strcspn(part, separators)]; part += length + 1) {
        bool is_hidden = part[0] == '.' && strspn(part, ".") < length;
        if (lists(" site-packages dist-packages __pycache__ conda-meta ", part, length) ||
            ((size_t)(part - path) + length > shared &&
             (is_hidden || tg_text_starts_with(part, "torchinductor_") || lists(" AppData ", part, length))))
            return false;
    }
    return true;
}

const char *tg_inputs_package_of(const char *path) {
    const char *folder = strstr(path, "site-packages");
    folder = folder ? folder : strstr(path, "dist-packages");
    const char *name = folder ? folder + strlen("site-packages") : "";
    if (!strspn(name, separators))
        return NULL;
    const char *rest = name + 1 + strcspn(name + 1, separators);
    return !*rest || strcmp(rest + 1, "__init__.py") == 0 ? name + 1 : NULL;
}

bool tg_inputs_is_named_as_secret(const char *path) {
    static const char words[] =
        " env key keys apikey token secret secrets password passwd credentials creds auth ";
    if (tg_inputs_language_of(path) == TG_LANGUAGE_PYTHON)
        return false;
    for (const char *part = tg_path_name(path); *part; part += strspn(part, "._-")) {
        size_t length = strcspn(part, "._-");
        if (lists(words, part, length))
            return true;
        part += length;
    }
    return false;
}
