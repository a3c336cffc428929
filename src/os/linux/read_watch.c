#include "os/read_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

void tg_read_watch_start(tg_read_watch *watch, const char *path) {
    watch->handle = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    /* A reader that maps the file raises no IN_ACCESS, only the close. */
    bool ok = inotify_add_watch((int)watch->handle, path, IN_ACCESS | IN_CLOSE_NOWRITE | IN_MODIFY) >= 0;
    watch->state = ok ? TG_READ_NOT_YET : TG_READ_UNKNOWN;
}

tg_read_state tg_read_watch_check(tg_read_watch *watch) {
    _Alignas(struct inotify_event) char events[4096];
    for (ssize_t size;
         watch->state == TG_READ_NOT_YET && (size = read((int)watch->handle, events, sizeof events)) > 0;) {
        for (ssize_t at = 0; at < size && watch->state == TG_READ_NOT_YET;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            if (event->mask & (IN_ACCESS | IN_CLOSE_NOWRITE) && !(event->mask & IN_ISDIR))
                watch->state = TG_READ_SEEN;
            else if (event->mask & IN_MODIFY && !event->len) /* not a log in a watched folder */
                watch->state = TG_READ_OVERWRITTEN;
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    return watch->state;
}

void tg_read_watch_stop(tg_read_watch *watch) {
    tg_file_close(&watch->handle);
}
