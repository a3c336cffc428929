#include "supervise/stop.h"

#include "base/text.h"
#include "journal/stop_requests.h"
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
static void listen_for_requests(void *context) {
    tg_mailbox *mailbox = context;
    for (tg_stop_request request = TG_STOP_NONE; request != TG_STOP_KILL; tg_clock_sleep(pause_seconds)) {
        request = tg_stop_requests_read(state.path, &state.offset);
        /* Only once: a second SIGTERM would cut the last snapshot short. */
        if (request != TG_STOP_NONE && !atomic_exchange(&mailbox->stop_requested, true))
            tg_mailbox_post(mailbox, &(tg_input){.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE});
        if (request == TG_STOP_KILL)
            tg_mailbox_post(mailbox, &(tg_input){.kind = TG_INPUT_KILL});
    }
}

void tg_stop_listen(const char *path, tg_mailbox *mailbox) {
    if (state.wanted && TG_FORMAT(state.path, "%s", path) &&
        uv_thread_create(&state.thread, listen_for_requests, mailbox) == 0)
        tg_stop_requests_open(path);
}
