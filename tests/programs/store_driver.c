/* The supervisor's side of saving, one call at a time, for tests/support/store.py. Both print JSON lines.
 *
 *   store_driver listen RUN ATTEMPT STEP    the channel's name, its events until stdin closes, and the step
 *   store_driver tend RUN ATTEMPT STEP KEEP BUDGET tend|restore|hurry|disown|finished|stamp [PATTERN...] */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "channel/channel.h"
#include "os/clock.h"
#include "store/store.h"

static void print(json_t *value) {
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    json_decref(value);
    puts("");
    fflush(stdout);
}

static void await_end_of_input(void *ended) {
    while (getchar() != EOF)
        continue;
    *(atomic_bool *)ended = true;
}

static int listen_to_job(const tg_store_request *request) {
    static tg_resume_point resume;
    static tg_event event;
    static atomic_bool ended;
    resume = (tg_resume_point){.exists = request->step > 0, .step = request->step};
    tg_channel channel;
    uv_thread_t thread;
    if (!tg_channel_create(&channel, request->run_folder, request->attempt, &resume, NULL) ||
        uv_thread_create(&thread, await_end_of_input, (void *)&ended) != 0)
        return 1;
    channel.block->hold_refused = 1; /* a save that meets a full disk fails at once */
    print(json_string(channel.memory.name));
    static const char *const kinds[] = {[TG_EVENT_NOTICE] = "notice",
                                        [TG_EVENT_EXCEPTION] = "exception",
                                        [TG_EVENT_SAVING] = "saving",
                                        [TG_EVENT_SAVED] = "saved",
                                        [TG_EVENT_SAVE_FAILED] = "failed"};
    for (bool last = false; !last; tg_clock_sleep(0.005)) {
        last = ended;
        for (int box; (box = tg_channel_receive(&channel, &event)) >= 0;
             tg_channel_acknowledge(&channel, box))
            if ((size_t)event.kind < TG_COUNT(kinds) && kinds[event.kind])
                print(json_pack("{ss ss ss sI ss}", "kind", kinds[event.kind], "text", event.text, "title",
                                event.title, "number", (json_int_t)event.disk_full, "phase",
                                tg_phase_name(event.phase)));
    }
    tg_progress progress = {0};
    tg_channel_read_slot(&channel, 0, &progress);
    print(json_pack("{sI sI ss}", "step", (json_int_t)channel.block->step, "saves",
                    (json_int_t)progress.saves, "phase", tg_phase_name(progress.phase)));
    return uv_thread_join(&thread);
}

int main(int count, char **arguments) {
    static tg_store_request request;
    static tg_store_answer answer;
    if (count < 5)
        return 2;
    TG_FORMAT(request.run_folder, "%s", arguments[2]);
    request.attempt = (int32_t)strtol(arguments[3], NULL, 10);
    request.step = strtoll(arguments[4], NULL, 10);
    if (strcmp(arguments[1], "listen") == 0)
        return listen_to_job(&request);
    if (count < 8 || count > 8 + TG_STORE_PATTERNS)
        return 2;
    request.keep = (int32_t)strtol(arguments[5], NULL, 10);
    request.budget = strtoull(arguments[6], NULL, 10);
    const char *mode = arguments[7];
    request.disown_attempt = strcmp(mode, "disown") == 0;
    request.hurries = strcmp(mode, "hurry") == 0; /* with a snapshot of STEP in memory */
    request.in_memory = (tg_resume_point){.exists = request.hurries,
                                          .snapshot = true,
                                          .attempt = request.attempt,
                                          .step = request.step,
                                          .time = tg_clock_wall()};
    request.restore = request.disown_attempt || request.hurries || strcmp(mode, "restore") == 0;
    request.finished = strcmp(mode, "finished") == 0;
    for (int at = 8; at < count; at++)
        TG_FORMAT(request.patterns[at - 8], "%s", arguments[at]);
    if (strcmp(mode, "stamp") == 0) {
        print(json_pack("{sI}", "stamp", (json_int_t)tg_store_stamp(&request)));
        return 0;
    }
    double start = tg_clock_now();
    tg_store_update(&request, &answer);
    const tg_resume_point *point = &answer.newest;
    print(json_pack("{sf sb sf sb sb sb si sI sI ss ss ss ss}", "time", point->time, "has_put_off",
                    answer.has_put_off, "seconds", tg_clock_now() - start, "exists", point->exists,
                    "verified", point->verified, "job_can_load", point->job_can_load, "attempt",
                    point->attempt, "serial", (json_int_t)point->serial, "step", (json_int_t)point->step,
                    "label", point->label, "checkpoint", point->checkpoint, "sidecar", point->sidecar,
                    "notices", answer.notices));
    return 0;
}
