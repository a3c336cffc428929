/* Both ends of a pipe have one inode, so its reader is the process with that inode as its standard input. */
#include "os/pipeline.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"
#include "os/file.h"
#include "os/linux/procfs.h"

/* A filter is a running program that passes its lines on. */
typedef struct {
    int64_t pid;
    ino_t input; /* its pipe, or 0 once it has been followed */
} filter;

typedef TG_ARRAY(filter) filters;

static bool is_a_filter(int64_t pid) {
    static const char *const names[] = {"tee\n", "cat\n", "grep\n", "ts\n"};
    char name[32];
    if (!tg_procfs_read(name, sizeof name, "/proc/%lld/comm", (long long)pid))
        return false;
    for (size_t at = 0; at < TG_COUNT(names); at++)
        if (strcmp(name, names[at]) == 0)
            return true;
    return false;
}

static filters list_filters(void) {
    filters found = {0};
    char input[64];
    struct stat status;
    TG_EACH_ENTRY (entry, "/proc") {
        int64_t pid = strtoll(entry.name, NULL, 10);
        if (pid > 0 && is_a_filter(pid) && TG_FORMAT(input, "/proc/%lld/fd/0", (long long)pid) &&
            stat(input, &status) == 0 && S_ISFIFO(status.st_mode))
            (void)TG_ARRAY_ADD(found, ((filter){pid, status.st_ino}));
    }
    return found;
}

static bool writes_from_the_start(int64_t pid, const char *descriptor) {
    char about[256];
    return tg_procfs_read(about, sizeof about, "/proc/%lld/fdinfo/%s", (long long)pid, descriptor) &&
           (tg_procfs_field(about, "flags:", 8) & (O_ACCMODE | O_APPEND)) == O_WRONLY;
}

static void follow(filters *all, ino_t pipe, tg_pipeline_visit *visit) {
    char folder[64], path[TG_PATH_MAX];
    struct stat status;
    for (size_t at = 0; at < all->count; at++) {
        filter *reader = &all->items[at];
        if (reader->input != pipe)
            continue;
        reader->input = 0;
        TG_FORMAT(folder, "/proc/%lld/fd", (long long)reader->pid);
        TG_EACH_ENTRY (entry, folder) {
            if (strcmp(entry.name, "2") == 0 || !writes_from_the_start(reader->pid, entry.name) ||
                stat(entry.path, &status) != 0)
                continue;
            if (S_ISFIFO(status.st_mode))
                follow(all, status.st_ino, visit);
            else if (S_ISREG(status.st_mode) && status.st_nlink && tg_path_resolve(path, entry.path, NULL))
                visit(path, reader->pid);
        }
    }
}

void tg_pipeline_find_logs(tg_pipeline_visit *visit) {
    filters all = {0};
    bool is_listed = false;
    struct stat status;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fstat(stream, &status) != 0 || !S_ISFIFO(status.st_mode))
            continue;
        all = is_listed ? all : list_filters();
        is_listed = true;
        follow(&all, status.st_ino, visit);
    }
    free(all.items);
}
