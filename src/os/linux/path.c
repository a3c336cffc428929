#include "os/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/error.h"

const char *tg_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void tg_path_parent(char *out, const char *path) {
    int length = (int)(tg_path_name(path) - path);
    if (length == 0)
        tg_text_format(out, TG_PATH_MAX, ".");
    else
        tg_text_format(out, TG_PATH_MAX, "%.*s", length > 1 ? length - 1 : 1, path);
}

bool tg_path_is_rooted(const char *path) {
    return path[0] == '/';
}

bool tg_path_join(char *out, const char *folder, const char *name, tg_error *error) {
    char joined[TG_PATH_MAX];
    size_t length = strlen(folder);
    if (!TG_FORMAT(joined, "%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name))
        return tg_fail(error, TG_ERROR_OTHER, "a path is over %d bytes: %.200s...", TG_PATH_MAX - 1, joined);
    memcpy(out, joined, strlen(joined) + 1);
    return true;
}

bool tg_path_absolute(char *out, const char *path, tg_error *error) {
    char here[TG_PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return tg_os_fail(error, "cannot find the working folder");
    while (path[0] == '.' && path[1] == '/')
        path += 2;
    if (!tg_path_join(out, here, path, error))
        return false;
    for (size_t length = strlen(out); length > 1 && out[length - 1] == '/';)
        out[--length] = '\0';
    return true;
}

bool tg_path_resolve(char *out, const char *path, tg_error *error) {
    char current[TG_PATH_MAX], parent[TG_PATH_MAX], folder[TG_PATH_MAX], link[TG_PATH_MAX];
    if (!tg_path_absolute(current, path, error))
        return false;
    /* realpath refuses a link whose target is yet to be written, so follow those by hand. */
    while (!realpath(current, out)) {
        tg_path_parent(parent, current);
        if (errno != ENOENT || !realpath(parent, folder))
            return tg_os_fail(error, "cannot resolve %s", path);
        ssize_t length = readlink(current, link, sizeof link - 1);
        if (length < 0)
            return tg_path_join(out, folder, tg_path_name(current), error);
        link[length] = '\0';
        if (!tg_path_join(current, link[0] == '/' ? "" : folder, link, error))
            return false;
    }
    return true;
}
