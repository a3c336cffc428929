#include "os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/quota.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "os/error.h"

tg_file tg_file_standard(tg_standard which) {
    return (tg_file)which;
}

bool tg_file_is_terminal(tg_file file) {
    return isatty((int)file);
}

bool tg_file_open(tg_file *file, const char *path, tg_open_mode mode, tg_error *error) {
    static const int flags[] = {
        [TG_OPEN_READ] = O_RDONLY,
        [TG_OPEN_CREATE] = O_RDWR | O_CREAT | O_TRUNC,
        [TG_OPEN_APPEND] = O_RDWR | O_CREAT | O_APPEND,
        [TG_OPEN_UPDATE] = O_RDWR | O_CREAT,
    };
    *file = TEMP_FAILURE_RETRY(open(path, flags[mode] | O_CLOEXEC | O_NOCTTY, 0666));
    return *file >= 0 || tg_os_fail(error, "cannot open %s", path);
}

void tg_file_close(tg_file *file) {
    if (*file != TG_NO_FILE)
        close((int)*file);
    *file = TG_NO_FILE;
}

/* Whoever shares a standard stream with us may have made it non-blocking. */
static bool should_retry(tg_file file, short event) {
    if (errno != EAGAIN)
        return errno == EINTR;
    poll(&(struct pollfd){.fd = (int)file, .events = event}, 1, -1);
    return true;
}

bool tg_file_read(tg_file file, void *buffer, size_t size, size_t *got, tg_error *error) {
    ssize_t count;
    *got = 0;
    while ((count = read((int)file, buffer, size)) < 0)
        if (!should_retry(file, POLLIN))
            return tg_os_fail(error, "cannot read");
    *got = (size_t)count;
    return true;
}

bool tg_file_read_at(tg_file file, uint64_t offset, void *buffer, size_t size, size_t *got, tg_error *error) {
    for (*got = 0; *got < size;) {
        ssize_t count = pread((int)file, (char *)buffer + *got, size - *got, (off_t)(offset + *got));
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return tg_os_fail(error, "cannot read");
    }
    return true;
}

bool tg_file_write(tg_file file, const void *bytes, size_t size, tg_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write((int)file, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!should_retry(file, POLLOUT))
            return tg_os_fail(error, "cannot write");
    }
    return true;
}

bool tg_file_write_at(tg_file file, uint64_t offset, const void *bytes, size_t size, tg_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite((int)file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return tg_os_fail(error, "cannot write");
    }
    return true;
}

bool tg_file_truncate(tg_file file, uint64_t size, tg_error *error) {
    return ftruncate((int)file, (off_t)size) == 0 || tg_os_fail(error, "cannot truncate");
}

void tg_file_reserve(tg_file file, uint64_t size) {
    struct stat status;
    if (fstat((int)file, &status) == 0)
        fallocate((int)file, FALLOC_FL_KEEP_SIZE, status.st_size, (off_t)size);
}

bool tg_file_sync(tg_file file, tg_error *error) {
    /* Some FUSE and network file systems cannot flush at all; that is no reason to fail a save. */
    return TEMP_FAILURE_RETRY(fsync((int)file)) == 0 || errno == EINVAL || errno == ENOTSUP ||
           errno == ENOSYS || tg_os_fail(error, "cannot flush");
}

bool tg_file_describe(const char *path, tg_file_info *info, tg_error *error) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return tg_os_fail(error, "cannot find %s", path);
    info->is_link = S_ISLNK(status.st_mode);
    if (info->is_link && stat(path, &status) != 0)
        return tg_os_fail(error, "cannot follow the link %s", path);
    info->kind = S_ISREG(status.st_mode)   ? TG_FILE_REGULAR
                 : S_ISDIR(status.st_mode) ? TG_FILE_FOLDER
                                           : TG_FILE_OTHER;
    info->size = (uint64_t)status.st_size;
    info->modified_ns = (int64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    info->device = status.st_dev;
    info->inode = status.st_ino;
    info->links = status.st_nlink;
    return true;
}

uint64_t tg_file_inode(tg_file file) {
    struct stat status;
    return fstat((int)file, &status) == 0 ? status.st_ino : 0;
}

bool tg_file_is_writable(const char *path) {
    return access(path, W_OK) == 0;
}

bool tg_file_sync_path(const char *path, tg_error *error) {
    tg_file file;
    if (!tg_file_open(&file, path, TG_OPEN_READ, error))
        return false;
    bool ok = tg_file_sync(file, error) || tg_error_context(error, "%s", path);
    tg_file_close(&file);
    return ok;
}

void tg_file_start_writeback(const char *path) {
    tg_file file;
    if (tg_file_open(&file, path, TG_OPEN_READ, NULL))
        sync_file_range((int)file, 0, 0, SYNC_FILE_RANGE_WRITE);
    tg_file_close(&file);
}

/* The kernel refuses a read lease exactly when the file has a writer. NFS and SMB also refuse one for reasons
 * of their own. */
static bool leases_tell_of_writers(int file) {
    static const uint32_t networked[] = {NFS_SUPER_MAGIC, 0xFF534D42 /* CIFS */, 0xFE534D42 /* SMB 2 */};
    struct statfs system;
    if (fstatfs(file, &system) != 0)
        return false;
    for (size_t at = 0; at < TG_COUNT(networked); at++)
        if ((uint32_t)system.f_type == networked[at])
            return false;
    return true;
}

tg_writers tg_file_writers(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return TG_WRITERS_UNKNOWN;
    tg_writers writers = TG_WRITERS_UNKNOWN;
    /* A writer that comes while we hold the lease raises a signal: SIGIO would end us, SIGURG is ignored. */
    if (leases_tell_of_writers(file) && fcntl(file, F_SETSIG, SIGURG) == 0) {
        if (fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
            writers = TG_WRITERS_NONE;
            fcntl(file, F_SETLEASE, F_UNLCK); /* closing is not enough, if another thread has just forked */
        } else if (errno == EAGAIN) {
            writers = TG_WRITERS_SOME;
        }
    }
    close(file);
    return writers;
}

bool tg_file_link(const char *from, const char *to, tg_error *error) {
    return linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0 ||
           tg_os_fail(error, "cannot link %s to %s", from, to);
}

bool tg_file_redirect(const char *link, const char *target, bool is_folder, tg_error *error) {
    (void)is_folder;
    char staged[TG_PATH_MAX + 16];
    snprintf(staged, sizeof staged, "%s.trainguard", link);
    unlink(staged);
    return (symlink(target, staged) == 0 && rename(staged, link) == 0) ||
           tg_os_fail(error, "cannot make %s lead to %s", link, target);
}

bool tg_file_rename(const char *from, const char *to, tg_error *error) {
    return rename(from, to) == 0 || tg_os_fail(error, "cannot move %s to %s", from, to);
}

bool tg_file_copy_permissions(const char *from, const char *to, tg_error *error) {
    struct stat status;
    if (stat(from, &status) != 0)
        return tg_os_fail(error, "cannot find %s", from);
    /* Only root may give a file away, but a member of the group may keep the group. */
    if (chown(to, status.st_uid, status.st_gid) != 0)
        (void)!chown(to, (uid_t)-1, status.st_gid);
    char list[4096];
    ssize_t size = getxattr(from, "system.posix_acl_access", list, sizeof list);
    if (size > 0)
        setxattr(to, "system.posix_acl_access", list, (size_t)size, 0);
    return chmod(to, status.st_mode & 07777) == 0 || tg_os_fail(error, "cannot set permissions of %s", to);
}

bool tg_file_copy(const char *from, const char *to, tg_error *error) {
    tg_file source = TG_NO_FILE, target = TG_NO_FILE;
    bool ok =
        tg_file_open(&source, from, TG_OPEN_READ, error) && tg_file_open(&target, to, TG_OPEN_CREATE, error);
    if (ok && ioctl((int)target, FICLONE, (int)source) != 0) {
        ssize_t count;
        while ((count = TEMP_FAILURE_RETRY(sendfile((int)target, (int)source, NULL, 1 << 30))) > 0)
            continue;
        ok = count == 0 || tg_os_fail(error, "cannot copy %s to %s", from, to);
    }
    tg_file_close(&source);
    tg_file_close(&target);
    return ok;
}

/* Only the kernel reads the mapping, so a file that is cut meanwhile gives an error and no signal. */
bool tg_file_copy_uncached(tg_file from, tg_file to, uint64_t offset, size_t size) {
    if (ioctl((int)to, FICLONERANGE, &(struct file_clone_range){from, offset, size, offset}) == 0)
        return true;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, (int)from, (off_t)offset);
    if (bytes == MAP_FAILED)
        return false;
    bool ok = fcntl((int)to, F_SETFL, O_DIRECT) == 0 &&
              pwrite((int)to, bytes, size, (off_t)offset) == (ssize_t)size;
    munmap(bytes, size);
    return fcntl((int)to, F_SETFL, 0) == 0 && ok;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

bool tg_file_remove(const char *path, tg_error *error) {
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           tg_os_fail(error, "cannot remove %s", path);
}

bool tg_folder_make(const char *path, tg_error *error) {
    return mkdir(path, 0777) == 0 || tg_os_fail(error, "cannot make the folder %s", path);
}

bool tg_folder_remove_empty(const char *path) {
    return rmdir(path) == 0;
}

tg_listing tg_listing_open(const char *folder, tg_error *error) {
    DIR *handle = opendir(folder);
    if (!handle)
        tg_os_fail(error, "cannot list %s", folder);
    return (tg_listing){.handle = handle, .folder = folder};
}

const char *tg_listing_read(void *handle) {
    struct dirent *entry = readdir(handle);
    return entry ? entry->d_name : NULL;
}

void tg_listing_close(tg_listing *listing) {
    if (listing->handle)
        closedir(listing->handle);
    listing->handle = NULL;
}

/* The free space leaves out a user's or a group's quota. A local file system tells of those since Linux 5.14.
 * A seccomp filter may answer that question by killing the process. */
static uint64_t within_quotas(const char *path, uint64_t room) {
    enum { QUOTACTL_FD = 443, QUOTA_BLOCK = 1024 }; /* the call has one number on all our architectures */
    int folder = prctl(PR_GET_SECCOMP) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (folder < 0)
        return room;
    for (unsigned type = USRQUOTA; type <= GRPQUOTA; type++) {
        struct dqblk quota = {0};
        if (syscall(QUOTACTL_FD, folder, QCMD((unsigned)Q_GETQUOTA, type),
                    type == USRQUOTA ? geteuid() : getegid(), &quota) != 0 ||
            !quota.dqb_bhardlimit)
            continue;
        uint64_t limit = quota.dqb_bhardlimit * QUOTA_BLOCK;
        uint64_t left = limit > quota.dqb_curspace ? limit - quota.dqb_curspace : 0;
        room = left < room ? left : room;
    }
    close(folder);
    return room;
}

bool tg_folder_free_space(const char *path, uint64_t *bytes, tg_error *error) {
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return tg_os_fail(error, "cannot measure the disk of %s", path);
    *bytes = within_quotas(path, (uint64_t)status.f_bavail * status.f_frsize);
    return true;
}
