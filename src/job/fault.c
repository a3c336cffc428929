/* This is the last thing that a faulting process does. All of it runs in a signal handler, so no printf. */
#include <string.h>

#include "base/text.h"
#include "job/reports.h"

typedef struct {
    tg_event *event;
    tg_text text;
    bool place_is_sure;
} report;

static void add(tg_text *text, const char *words) {
    tg_text_add_bytes(text, words, strlen(words));
}

static void add_number(tg_text *text, int64_t number) {
    if (number >= 10)
        add_number(text, number / 10);
    tg_text_add_bytes(text, &"0123456789"[number > 0 ? number % 10 : 0], 1);
}

static void add_frame(tg_text *text, const tg_python_frame *frame) {
    add(text, frame->file);
    add(text, ":");
    add_number(text, frame->line);
    add(text, " in ");
    add(text, frame->function);
}

static bool visit(void *context, const tg_python_frame *frame) {
    report *state = context;
    if (frame->depth == 0) {
        bool faulted = frame->thread == state->event->fault.thread;
        add(&state->text, frame->is_main ? "main thread " : "thread ");
        add_number(&state->text, frame->thread);
        add(&state->text, faulted ? " (faulted), innermost first:\n" : ", innermost first:\n");
        /* A fault on a native thread is best placed where the main thread was waiting for it. */
        if (faulted || (frame->is_main && !state->place_is_sure)) {
            tg_text place = TG_TEXT(state->event->place);
            add_frame(&place, frame);
            state->place_is_sure = faulted;
        }
    }
    if (frame->depth < 48) {
        add(&state->text, "  ");
        add_frame(&state->text, frame);
        add(&state->text, "\n");
    }
    return true;
}

void tg_job_report_fault(const tg_fault *fault) {
    tg_event *event = tg_job_begin_event(TG_EVENT_FAULT);
    if (!event)
        return;
    event->fault = *fault;
    report state = {.event = event, .text = TG_TEXT(event->text)};
    tg_python_walk(event->pid, &tg_job_progress()->python, visit, &state);
    /* A rank waits too: the fault may be NCCL's watchdog aborting, and the other ranks are still alive. */
    tg_channel_send(tg_job_channel(), event, fault->context != 0 || tg_job_progress()->world_size > 1);
}
