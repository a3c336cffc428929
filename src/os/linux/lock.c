/* Open-file-description locks: they can be tested without being taken, and they pass to the keeper. */
#include "os/lock.h"

#include <errno.h>
#include <fcntl.h>

#include "os/error.h"

bool tg_lock_take(tg_file *lock, const char *path, tg_error *error) {
    if (!tg_file_open(lock, path, TG_OPEN_APPEND, error))
        return false;
    if (fcntl((int)*lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return true;
    errno = errno == EACCES ? EAGAIN : errno;
    tg_os_fail(error, "cannot lock %s", path);
    tg_file_close(lock);
    return false;
}

bool tg_lock_is_held(const char *path) {
    tg_file file;
    struct flock holder = {.l_type = F_RDLCK};
    bool held = tg_file_open(&file, path, TG_OPEN_READ, NULL) &&
                fcntl((int)file, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
    tg_file_close(&file);
    return held;
}
