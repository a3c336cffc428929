#include "loop/queue.h"

#include <string.h>
#include <uv.h>

#include "os/clock.h"

/* A storm of signals must leave room for the tree's two inputs. */
enum { CAPACITY = 32, ROOM_FOR_THE_TREE = 2 };

static struct {
    uv_mutex_t mutex;
    uv_cond_t posted;
    tg_input inputs[CAPACITY];
    int count;
    bool is_woken;
    tg_signal_tally signals;
    atomic_int stops, waiting_stops;
    atomic_bool has_stop_command;
} queue;

static bool is_stop(const tg_input *input) {
    return input->kind == TG_INPUT_SIGNAL && tg_signal_is_stop(input->signal);
}

void tg_queue_wake(void) {
    uv_mutex_lock(&queue.mutex);
    queue.is_woken = true;
    uv_cond_signal(&queue.posted);
    uv_mutex_unlock(&queue.mutex);
}

void tg_queue_post(const tg_input *input) {
    uv_mutex_lock(&queue.mutex);
    if (queue.count < CAPACITY - (input->kind == TG_INPUT_SIGNAL ? ROOM_FOR_THE_TREE : 0)) {
        queue.inputs[queue.count++] = *input;
        queue.waiting_stops += is_stop(input);
    }
    queue.stops += is_stop(input);
    uv_cond_signal(&queue.posted);
    uv_mutex_unlock(&queue.mutex);
}

static void on_signal(void *unused, tg_signal signal, bool shared) {
    (void)unused;
    uv_mutex_lock(&queue.mutex);
    if (signal != TG_SIGNAL_RESIZE)
        queue.signals = (tg_signal_tally){queue.signals.count + 1, signal, tg_clock_wall()};
    uv_mutex_unlock(&queue.mutex);
    tg_queue_post(&(tg_input){.kind = TG_INPUT_SIGNAL, .signal = signal, .shared = shared});
}

bool tg_queue_open(tg_error *error) {
    uv_mutex_init(&queue.mutex);
    uv_cond_init(&queue.posted);
    return tg_signals_watch(on_signal, NULL, error);
}

void tg_queue_post_tree(void *unused, const tg_exit *first) {
    (void)unused;
    if (!first) {
        tg_queue_post(&TG_INPUT(TREE_EMPTY));
        return;
    }
    tg_signals_drain(); /* if Ctrl-C ended it, the loop must hear of that first */
    tg_queue_post(&(tg_input){.kind = TG_INPUT_FIRST_ENDED, .exit = *first});
}

bool tg_queue_take(tg_input *input) {
    uv_mutex_lock(&queue.mutex);
    bool found = queue.count > 0;
    if (found) {
        *input = queue.inputs[0];
        memmove(queue.inputs, queue.inputs + 1, (size_t)--queue.count * sizeof *input);
        queue.waiting_stops -= is_stop(input);
    }
    uv_mutex_unlock(&queue.mutex);
    return found;
}

void tg_queue_wait(double seconds) {
    uv_mutex_lock(&queue.mutex);
    if (!queue.is_woken && !queue.count)
        uv_cond_timedwait(&queue.posted, &queue.mutex, (uint64_t)(seconds * 1e9));
    queue.is_woken = false;
    uv_mutex_unlock(&queue.mutex);
}

bool tg_queue_pause(double seconds, tg_signal *stop) {
    for (double until = tg_clock_now() + seconds;; tg_queue_wait(0.1)) {
        tg_signals_drain();
        for (tg_input input; tg_queue_take(&input);) {
            *stop = input.signal;
            if (is_stop(&input))
                return false;
        }
        if (tg_clock_now() >= until)
            return true;
    }
}

const atomic_int *tg_queue_stops(void) {
    return &queue.stops;
}

const atomic_int *tg_queue_waiting_stops(void) {
    return &queue.waiting_stops;
}

bool tg_queue_note_stop_command(void) {
    return !atomic_exchange(&queue.has_stop_command, true);
}

bool tg_queue_has_stop_command(void) {
    return queue.has_stop_command;
}

tg_signal_tally tg_queue_signals(void) {
    uv_mutex_lock(&queue.mutex);
    tg_signal_tally signals = queue.signals;
    uv_mutex_unlock(&queue.mutex);
    return signals;
}
