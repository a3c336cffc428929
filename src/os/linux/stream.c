#include "os/stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "os/error.h"

/* Never the job's controlling terminal: that stays the real one, which keeps its keys and job control. */
static bool open_terminal(tg_file like, tg_file *ours, tg_file *theirs) {
    char name[64];
    struct termios modes;
    *ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*ours < 0 || unlockpt((int)*ours) != 0 || ptsname_r((int)*ours, name, sizeof name) != 0 ||
        tcgetattr((int)like, &modes) != 0 || (*theirs = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) {
        tg_file_close(ours);
        return false;
    }
    modes.c_oflag &= ~(tcflag_t)OPOST; /* the real terminal turns LF into CRLF */
    tcsetattr((int)*theirs, TCSANOW, &modes);
    tg_stream_resize(*ours, like);
    return true;
}

bool tg_stream_open(tg_file like, tg_file *ours, tg_file *theirs, tg_error *error) {
    if (tg_file_is_terminal(like) && open_terminal(like, ours, theirs))
        return true;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return tg_os_fail(error, "cannot make a pipe");
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

void tg_stream_resize(tg_file ours, tg_file like) {
    struct winsize size;
    if (ioctl((int)like, TIOCGWINSZ, &size) == 0)
        ioctl((int)ours, TIOCSWINSZ, &size);
}

void tg_stream_relay_for_ever(tg_file ours, tg_file destination) {
    if (ours == TG_NO_FILE || fork() != 0)
        return;
    dup2((int)ours, STDIN_FILENO);
    dup2((int)destination, STDOUT_FILENO);
    close(STDERR_FILENO); /* the end of a terminal reads as an error */
    execlp("cat", "cat", (char *)NULL);
    _exit(127);
}

bool tg_stream_is_same(tg_file first, tg_file second) {
    struct stat one, other;
    return fstat((int)first, &one) == 0 && fstat((int)second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool tg_stream_size(tg_file terminal, tg_terminal_size *size) {
    struct winsize window;
    if (ioctl((int)terminal, TIOCGWINSZ, &window) != 0 || !window.ws_col || !window.ws_row)
        return false;
    *size = (tg_terminal_size){.columns = window.ws_col, .lines = window.ws_row};
    return true;
}

bool tg_stream_poses_as_terminal(tg_file file, tg_terminal_size *size) {
    (void)file, (void)size;
    return false;
}

bool tg_stream_detach(tg_file *errors, tg_error *error) {
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool ok = nowhere >= 0 && (*errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;
    for (int stream = 0; ok && stream <= STDERR_FILENO; stream++)
        ok = dup2(nowhere, stream) >= 0;
    if (!ok)
        tg_os_fail(error, "cannot redirect the standard streams");
    close(nowhere);
    return ok;
}
