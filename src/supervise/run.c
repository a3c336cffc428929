#include "supervise/run.h"

#include "base/secrets.h"
#include "base/text.h"
#include "os/clock.h"

void tg_run_record(tg_run *run, tg_record_kind kind) {
    tg_history *history = run->history;
    history->updated = tg_clock_wall();
    history->started = history->started ? history->started : history->updated;
    if (kind == TG_RECORD_NOTICE)
        TG_SECRETS_HIDE(history->notice);
    if (kind == TG_RECORD_END)
        TG_SECRETS_HIDE(history->reason);
    tg_error error;
    bool written = tg_journal_append(&run->folder->journal, history, kind, &error);
    run->journal_dirty = true;
    if (kind != TG_RECORD_PROGRESS && kind != TG_RECORD_PROBE && kind != TG_RECORD_PLATFORM) {
        if (run->output)
            tg_output_end_line(run->output);
        run->announce(run->context, history, kind);
    }
    if (!written && !run->journal_failed) {
        run->journal_failed = true;
        tg_run_notice(run, "the journal is falling behind (%s); the job goes on", error.text);
    }
}

static void notify(tg_run *run, const char *format, va_list arguments) TG_PRINTF(2, 0);

static void notify(tg_run *run, const char *format, va_list arguments) {
    char raw[sizeof run->history->notice];
    tg_text text = TG_TEXT(raw), clean = TG_TEXT(run->history->notice);
    tg_text_add_list(&text, format, arguments);

    uint64_t hash = tg_text_hash(TG_HASH_START, raw, text.length);
    for (size_t i = 0; i < TG_COUNT(run->notices); i++)
        if (run->notices[i] == hash)
            return;
    run->notices[(size_t)run->notice_count++ % TG_COUNT(run->notices)] = hash;
    tg_text_add_clean(&clean, raw, text.length);
    tg_run_record(run, TG_RECORD_NOTICE);
}

void tg_run_notice(tg_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    run->history->topic = TG_TOPIC_OTHER;
    notify(run, format, arguments);
    va_end(arguments);
}

void tg_run_notice_of(tg_run *run, tg_topic topic, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    run->history->topic = topic;
    notify(run, format, arguments);
    va_end(arguments);
}

bool tg_run_pause(tg_run *run, double seconds, tg_signal *stop) {
    for (double until = tg_clock_now() + seconds;; tg_mailbox_wait(&run->mailbox, 0.1)) {
        tg_signals_settle();
        for (tg_input input; tg_mailbox_take(&run->mailbox, &input);) {
            *stop = input.signal;
            if (input.kind == TG_INPUT_SIGNAL && tg_machine_is_stop(input.signal))
                return false;
        }
        if (tg_clock_now() >= until)
            return true;
    }
}

void tg_run_advise(tg_run *run) {
    if (!run->advice[0] || run->advised)
        return;
    run->advised = true;
    tg_run_notice(run,
                  "with these lines, a failure costs this loop only its last few seconds:\n%s\n"
                  "  Keep its own variables as attributes: Run(..., best=0.0), then run.best",
                  run->advice);
}
