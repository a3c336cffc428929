#include "os/standard_input.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

/* All that a pipe holds, unless someone has enlarged it. */
typedef struct {
    size_t size;
    char bytes[64 << 10];
} contents;

static struct {
    off_t offset; /* of a file, or -1 */
    contents pending;
    bool is_whole; /* the pipe's writer had gone, as after a here-document */
} mark;

static void peek(contents *pending) {
    int copy[2];
    pending->size = 0;
    if (pipe2(copy, O_CLOEXEC) != 0)
        return;
    if (tee(STDIN_FILENO, copy[1], sizeof pending->bytes, SPLICE_F_NONBLOCK) > 0)
        tg_file_read(copy[0], pending->bytes, sizeof pending->bytes, &pending->size, NULL);
    close(copy[0]);
    close(copy[1]);
}

void tg_standard_input_mark(void) {
    struct stat file;
    struct pollfd input = {.fd = STDIN_FILENO};
    mark.offset =
        fstat(STDIN_FILENO, &file) == 0 && S_ISREG(file.st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    mark.is_whole = poll(&input, 1, 0) == 1 && (input.revents & POLLHUP);
    peek(&mark.pending);
    mark.is_whole &= mark.pending.size < sizeof mark.pending.bytes;
}

/* Opening the pipe by its name in /proc gives it a writer again. */
static bool refill(contents *rest) {
    tg_file writer = open("/proc/self/fd/0", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    bool ok = writer >= 0 &&
              (!rest->size || tg_file_read(STDIN_FILENO, rest->bytes, rest->size, &rest->size, NULL)) &&
              tg_file_write(writer, mark.pending.bytes, mark.pending.size, NULL);
    tg_file_close(&writer);
    return ok;
}

bool tg_standard_input_rewind(void) {
    static contents rest;
    if (mark.offset >= 0)
        return lseek(STDIN_FILENO, mark.offset, SEEK_SET) == mark.offset;
    peek(&rest);
    bool is_unread =
        rest.size >= mark.pending.size && memcmp(rest.bytes, mark.pending.bytes, mark.pending.size) == 0;
    return is_unread || (mark.is_whole && refill(&rest));
}
