#include "os/owner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/error.h"
#include "os/file.h"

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

bool tg_owner_make_folder(const char *path, tg_error *error) {
    return mkdir(path, 0700) == 0 || tg_os_fail(error, "cannot make the folder %s", path);
}

void tg_owner_ensure_file(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0)
        close(file);
}

/* A new folder in it shows what the umask and the default access list allow. Asking for the umask would
 * change it for a moment, under the job's other threads. */
void tg_owner_open_up(const char *folder) {
    char sample[TG_PATH_MAX];
    if (TG_FORMAT(sample, "%s/.trainguard-sample-%d", folder, (int)getpid()) &&
        tg_folder_make(sample, NULL)) {
        tg_file_copy_permissions(sample, folder, NULL);
        rmdir(sample);
    }
}

unsigned long tg_owner_user_number(void) {
    return geteuid();
}
