#include "os/inspect.h"

const char *tg_wait_words(tg_wait wait) {
    switch (wait) {
    case TG_WAIT_RUNNING:
        return "running";
    case TG_WAIT_LOCK:
        return "waiting for a lock";
    case TG_WAIT_TIMED_LOCK:
        return "waiting for a lock with a time limit";
    case TG_WAIT_SLEEP:
        return "sleeping";
    case TG_WAIT_TERMINAL:
        return "waiting for the terminal or standard input";
    case TG_WAIT_CHILD:
        return "waiting for a child process";
    case TG_WAIT_PIPE:
        return "waiting on a pipe";
    case TG_WAIT_NETWORK:
        return "waiting for the network";
    case TG_WAIT_DISK:
        return "waiting for a disk or a driver";
    case TG_WAIT_STOPPED:
        return "stopped";
    case TG_WAIT_UNKNOWN:
        break;
    }
    return "waiting";
}
