#include "os/owner.h"

#include <sys/stat.h>
#include <unistd.h>

#include "os/error.h"

static bool is_ours(const struct stat *file) {
    return file->st_uid == geteuid() || file->st_uid == 0;
}

bool tg_owner_is_trusted(const char *path, tg_error *error) {
    struct stat name, target;
    if (lstat(path, &name) != 0 || stat(path, &target) != 0)
        return tg_os_fail(error, "cannot tell whose it is");
    if (!is_ours(&name) || !is_ours(&target))
        return tg_fail(error, TG_ERROR_DENIED, "it belongs to another user");
    return !(target.st_mode & S_IWOTH) || tg_fail(error, TG_ERROR_DENIED, "every user may write to it");
}
