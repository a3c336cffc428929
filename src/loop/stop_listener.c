#include "loop/stop_listener.h"

#include <uv.h>

#include "base/text.h"
#include "journal/stop_requests.h"
#include "loop/queue.h"
#include "os/clock.h"
#include "os/path.h"

static const double pause_seconds = 0.25;

static struct {
    bool wanted;
    uint64_t offset;
    char path[TG_PATH_MAX];
    uv_thread_t thread;
} state;

void tg_stop_pass_over_earlier(const char *path) {
    state.wanted = true;
    tg_stop_requests_read(path, &state.offset);
}

/* On a thread, since a shared file system can block. */
static void listen_for_requests(void *unused) {
    (void)unused;
    for (tg_stop_request request = TG_STOP_NONE; request != TG_STOP_KILL; tg_clock_sleep(pause_seconds)) {
        request = tg_stop_requests_read(state.path, &state.offset);
        /* Only once: a second SIGTERM would cut the last snapshot short. */
        if (request != TG_STOP_NONE && tg_queue_note_stop_command())
            tg_queue_post(&(tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE});
        if (request == TG_STOP_KILL)
            tg_queue_post(&TG_INPUT_KILL_AS(ORDERED));
    }
}

void tg_stop_listen(const char *path) {
    if (state.wanted && TG_FORMAT(state.path, "%s", path) &&
        uv_thread_create(&state.thread, listen_for_requests, NULL) == 0)
        tg_stop_requests_open(path);
}
