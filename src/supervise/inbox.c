/* Acts on the events that the job sends up the channel. */
#include <string.h>

#include "base/secrets.h"
#include "base/text.h"
#include "diagnose/blame.h"
#include "disk/durable.h"
#include "supervise/attempt.h"
#include "supervise/disk.h"
#include "supervise/nans.h"
#include "supervise/ranks.h"
#include "supervise/remedies.h"
#include "supervise/reproducer.h"
#include "supervise/resume.h"

/* A fault or exception that the job outlives by this long, at work, was not its end. */
static const double failure_lifetime = 30;
enum { LARGEST_CRASH_FILE = 1 << 20 };

static void keep_crash_text(const tg_live_attempt *attempt, const tg_event *event) {
    char path[TG_PATH_MAX], heading[512];
    tg_file file;
    tg_file_info info;
    if (!tg_run_folder_attempt_path(path, attempt->run->folder->own, attempt->record->number, "crash.txt",
                                    NULL) ||
        (tg_file_describe(path, &info, NULL) && info.size > LARGEST_CRASH_FILE) ||
        !tg_file_open(&file, path, TG_OPEN_APPEND, NULL))
        return;
    tg_text text = TG_TEXT(heading);
    if (event->rank >= 0)
        tg_text_add(&text, "rank %d, ", (int)event->rank);
    tg_text_add(&text,
                "%s %lld, at step %lld: ", event->role == TG_ROLE_LOADER_WORKER ? "loader worker" : "process",
                (long long)event->pid, (long long)event->step);
    if (event->kind == TG_EVENT_FAULT)
        tg_text_add(&text, "native fault in %s+0x%llx, address 0x%llx, thread %lld, core %d\n",
                    event->fault.module[0] ? event->fault.module : "?",
                    (unsigned long long)event->fault.offset, (unsigned long long)event->fault.address,
                    (long long)event->fault.thread, event->fault.core);
    else
        tg_text_add(&text, "uncaught exception\n");
    tg_file_write(file, heading, text.length, NULL);
    tg_file_write(file, event->text, strlen(event->text), NULL);
    tg_file_write(file, "\n", 1, NULL);
    tg_file_close(&file);
}

/* The first failure counts: what follows it is usually its consequence. */
static void take_failure(tg_live_attempt *attempt, const tg_event *event, double now) {
    tg_outcome *outcome = &attempt->record->outcome;
    keep_crash_text(attempt, event);
    /* A process that raises after its fault has survived the fault. */
    if (event->kind == TG_EVENT_EXCEPTION && outcome->fault.pid == event->pid)
        memset(&outcome->fault, 0, sizeof outcome->fault);
    if (!outcome->fault.pid && !outcome->exception[0]) {
        attempt->inbox.failure_time = now;
        attempt->inbox.failure_phase =
            event->role == TG_ROLE_LOADER_WORKER ? TG_PHASE_DATA : (tg_phase)event->phase;
        TG_FORMAT(outcome->place, "%s", event->place);
    }
    if (event->kind == TG_EVENT_FAULT && !outcome->fault.pid)
        outcome->fault = event->fault;
    if (event->kind == TG_EVENT_EXCEPTION && !outcome->exception[0])
        TG_FORMAT(outcome->exception, "%s", event->title);
}

static void forget_survived_failure(tg_live_attempt *attempt, double now) {
    tg_outcome *outcome = &attempt->record->outcome;
    if (!attempt->inbox.failure_time || now - attempt->inbox.failure_time < failure_lifetime ||
        attempt->run->hang.silence > failure_lifetime / 2)
        return;
    attempt->inbox.failure_time = 0;
    memset(&outcome->fault, 0, sizeof outcome->fault);
    outcome->exception[0] = outcome->place[0] = '\0';
}

static void remember_saving(tg_live_attempt *attempt, const char *path) {
    tg_inbox *inbox = &attempt->inbox;
    char target[TG_PATH_MAX], folder[TG_PATH_MAX];
    TG_FORMAT(attempt->record->outcome.saving, "%s", path);
    if (!tg_path_resolve(target, path, NULL))
        return;
    tg_path_parent(folder, target);
    for (size_t i = 0; i < TG_COUNT(inbox->saving_folders); i++)
        if (strcmp(inbox->saving_folders[i], folder) == 0)
            return;
    size_t next = (size_t)inbox->saving_count++ % TG_COUNT(inbox->saving_folders);
    TG_FORMAT(inbox->saving_folders[next], "%s", folder);
    tg_durable_remove_stale(folder); /* of what a power cut left */
}

static void take_event(tg_live_attempt *attempt, const tg_event *event, double now) {
    tg_outcome *outcome = &attempt->record->outcome;
    tg_gather_event(attempt->gather, event, now);
    tg_disk_event(attempt, event, now);
    tg_nans_event(attempt, event);
    tg_resume_event(attempt, event, now);
    switch (event->kind) {
    case TG_EVENT_NOTICE:
        tg_run_notice(attempt->run, "%s", event->text);
        break;
    case TG_EVENT_ASKED:
        attempt->record->asks_resume_point = true;
        break;
    case TG_EVENT_ADVICE:
        TG_FORMAT(attempt->run->advice, "%s", event->text);
        break;
    case TG_EVENT_FAULT:
    case TG_EVENT_EXCEPTION:
        take_failure(attempt, event, now);
        break;
    case TG_EVENT_SAVING:
        remember_saving(attempt, event->text);
        break;
    case TG_EVENT_SAVED:
        if (event->step > 0)
            TG_FORMAT(attempt->record->unkept, "%s", event->text); /* until the store has had its say */
        outcome->saving[0] = outcome->save_error[0] = '\0';
        outcome->disk_full = false;
        break;
    case TG_EVENT_SAVE_FAILED:
        TG_FORMAT(outcome->save_error, "%s", event->title);
        outcome->disk_full = event->disk_full;
        if (outcome->disk_full)
            tg_run_notice(attempt->run, "a save failed because the disk is full: %s", event->title);
        break;
    case TG_EVENT_REMEDIED:
        tg_remedies_effect(attempt->run, event->title, event->took_effect, event->text);
        break;
    case TG_EVENT_OPERATION:
        if (event->rank < 0 || tg_blame_read_exception(event->title) == TG_RANK_FAILED)
            tg_reproducer_note(attempt->run, event);
        break;
    default:
        break;
    }
}

/* Such a job stays waiting for our answer, and so writes nothing, until the kill lands. */
static bool is_being_ended(const tg_live_attempt *attempt) {
    return attempt->machine.resume_failed || attempt->record->outcome.diverged;
}

static bool awaits_stacks(tg_live_attempt *attempt) {
    tg_inbox *inbox = &attempt->inbox;
    const tg_monitor *monitor = &attempt->monitor;
    if (inbox->held_box && (attempt->machine.state != TG_STATE_RUNNING ||
                            !(monitor->stacks.wanted || monitor->stacks.task.running))) {
        tg_channel_acknowledge(&attempt->channel, inbox->held_box - 1);
        inbox->held_box = 0;
    }
    return inbox->held_box > 0;
}

/* In the other kinds, the text is a path or other data that must stay exact. */
static void hide_secrets(tg_event *event) {
    static const tg_event_kind in_words[] = {TG_EVENT_NOTICE,    TG_EVENT_RESUMED,  TG_EVENT_FAULT,
                                             TG_EVENT_EXCEPTION, TG_EVENT_REMEDIED, TG_EVENT_NAN_ORIGIN,
                                             TG_EVENT_RANK_ENDED};
    TG_SECRETS_HIDE(event->title);
    TG_SECRETS_HIDE(event->place);
    for (size_t i = 0; i < TG_COUNT(in_words); i++)
        if (event->kind == (int32_t)in_words[i])
            TG_SECRETS_HIDE(event->text);
}

bool tg_inbox_turn(tg_live_attempt *attempt, double now) {
    int taken = 0;
    for (int box; !tg_dump_is_pending(attempt) && !awaits_stacks(attempt) && !is_being_ended(attempt) &&
                  taken < TG_CHANNEL_EVENTS &&
                  (box = tg_channel_receive(&attempt->channel, &attempt->inbox.event)) >= 0;
         taken++) {
        hide_secrets(&attempt->inbox.event);
        take_event(attempt, &attempt->inbox.event, now);
        if (tg_ranks_event(attempt, &attempt->inbox.event)) {
            attempt->monitor.stacks.wanted = true;
            attempt->inbox.held_box = box + 1;
        } else if (!is_being_ended(attempt) && !tg_dump_start_crash(attempt, &attempt->inbox.event, box)) {
            tg_channel_acknowledge(&attempt->channel, box);
        }
    }
    forget_survived_failure(attempt, now);
    tg_nans_follow(attempt);
    if (attempt->machine.state == TG_STATE_RUNNING && !attempt->inbox.failure_time)
        tg_remedies_judge(attempt->run);
    return taken > 0;
}

void tg_inbox_finish(tg_live_attempt *attempt) {
    tg_inbox *inbox = &attempt->inbox;
    tg_outcome *outcome = &attempt->record->outcome;
    tg_task_collect(&attempt->crash_dump.task, true);
    tg_disk_finish(attempt);
    tg_nans_follow(attempt);
    for (int place = 0; attempt->channel.block && place < TG_OFFERS_MAX; place++) {
        tg_offer offer;
        if (tg_channel_read_offer(&attempt->channel, place, &offer))
            tg_attempt_offer(attempt->record, offer.name, offer.argument);
    }
    /* On Windows an abort can end in an exit code that a script could have chosen too. */
    if (outcome->exit.kind == TG_EXIT_CODE && outcome->fault.pid &&
        outcome->fault.code == outcome->exit.code) {
        outcome->exit.kind = TG_EXIT_FAULT;
        TG_FORMAT(outcome->exit.words, "exit code %lld, from SIGABRT (aborted)",
                  (long long)outcome->exit.code);
    }
    for (size_t i = 0; i < TG_COUNT(inbox->saving_folders) && inbox->saving_folders[i][0]; i++)
        tg_durable_remove_stale(inbox->saving_folders[i]);

    if (outcome->ended == TG_ENDED_FINISHED && attempt->monitor.pulse.reported && inbox->failure_time &&
        outcome->phase != TG_PHASE_EXIT)
        tg_run_notice(attempt->run, "the job exited with 0, but its trainer had crashed. In a shell script, "
                                    "`set -e` lets us see that and resume");
    if (outcome->ended == TG_ENDED_FINISHED) {
        memset(&outcome->fault, 0, sizeof outcome->fault);
        outcome->exception[0] = outcome->place[0] = '\0';
    } else if (inbox->failure_time && outcome->ended != TG_ENDED_HANG) {
        outcome->phase = inbox->failure_phase;
    }
    if (outcome->phase != TG_PHASE_SAVE && !outcome->save_error[0])
        outcome->saving[0] = '\0';
}
