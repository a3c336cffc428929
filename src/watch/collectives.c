#include "watch/collectives.h"

#include <string.h>

#include "os/clock.h"
#include "os/path.h"
#include "watch/stack_summary.h"

static const double answer_seconds = 2;

static const struct {
    const char *file;
    tg_call call;
} calls[] = {
    {"torch/distributed/distributed_c10d.py", TG_CALL_COLLECTIVE},
    {"torch/distributed/rendezvous.py", TG_CALL_COLLECTIVE},
    {"torch/distributed/", TG_CALL_MAY_WAIT},
    {"torch/nn/parallel/distributed.py", TG_CALL_MAY_WAIT},
    {"torch/autograd/graph.py", TG_CALL_MAY_WAIT},
    {"torch/autograd/__init__.py", TG_CALL_MAY_WAIT},
};

tg_call tg_collectives_read_frame(const tg_python_frame *frame) {
    char file[sizeof frame->file];
    TG_FORMAT(file, "%s", frame->file);
    for (char *at = file; (at = strchr(at, '\\'));)
        *at = '/';
    for (size_t i = 0; i < TG_COUNT(calls); i++)
        if (strstr(file, calls[i].file))
            return calls[i].call;
    return TG_CALL_OTHER;
}

uint32_t tg_collectives_ask(tg_channel_block *block, bool in_detail) {
    uint32_t question = (block->recorder_question | 1) + 1 + in_detail;
    block->recorder_question = question;
    return question;
}

static bool has_answered(const tg_progress *progress, uint32_t since) {
    return since && progress->recorder.answered >= since;
}

bool tg_collectives_is_waiting(const tg_progress *progress, uint32_t since, tg_call call, tg_wait wait,
                               bool awaits_gpu) {
    if (wait == TG_WAIT_STOPPED)
        return false;
    if (call == TG_CALL_COLLECTIVE) /* some calls, and the rendezvous, are not recorded */
        return true;
    if (has_answered(progress, since))
        return progress->recorder.pending;
    /* Processes that only split their work by RANK have no collectives. */
    return progress->joined && (awaits_gpu || (call == TG_CALL_MAY_WAIT && wait != TG_WAIT_RUNNING));
}

typedef struct {
    uint64_t hash;
    tg_call call;
} main_stack;

static bool read_main_frame(void *context, const tg_python_frame *frame) {
    main_stack *stack = context;
    if (!frame->is_main)
        return true;
    if (frame->depth == 0)
        stack->call = tg_collectives_read_frame(frame);
    const char *name = tg_path_name(frame->file); /* folders differ from one machine to the next */
    stack->hash =
        tg_text_hash(tg_text_hash(stack->hash, name, strlen(name)), &frame->line, sizeof frame->line);
    return true;
}

static void copy_line(tg_text to, const char *from, size_t size) {
    size_t length = 0;
    while (length < size && from[length] && from[length] != '\n')
        length++;
    tg_text_add_clean(&to, from, length);
}

#define COPY_LINE(to, from) copy_line(TG_TEXT(to), from, sizeof(from))

static void look_at(const tg_progress *progress, uint32_t question, tg_rank_sight *sight) {
    tg_stacks_process process = {.pid = sight->pid, .python = progress->python};
    tg_whereabouts where;
    tg_thread_activity thread = {0};
    main_stack stack = {.hash = TG_HASH_START};
    tg_stack_summary_find(&process, &where);
    tg_inspect_thread(sight->pid, 0, &thread);
    tg_python_walk(sight->pid, &progress->python, read_main_frame, &stack);
    COPY_LINE(sight->words, where.text);
    sight->stack = stack.hash;
    sight->waiting = tg_collectives_is_waiting(progress, question, stack.call, thread.wait, sight->waiting);
    sight->recorded = has_answered(progress, question);
    if (!sight->recorded || !progress->recorder.pending)
        return;
    const tg_collective *collective = &progress->recorder.collective;
    sight->collective.number = collective->number;
    COPY_LINE(sight->collective.operation, collective->operation);
    COPY_LINE(sight->collective.group, collective->group);
    COPY_LINE(sight->collective.sizes, collective->sizes);
}

void tg_collectives_look(tg_channel *channel, tg_rank_sight *sights, int count) {
    uint32_t question = tg_collectives_ask(channel->block, true);
    double until = tg_clock_now() + answer_seconds;
    for (tg_rank_sight *sight = sights; sight < sights + count; sight++) {
        tg_progress progress;
        bool found;
        while ((found = tg_channel_find_slot(channel, sight->pid, &progress)) && progress.recorder.thread &&
               progress.phase != TG_PHASE_EXIT && !has_answered(&progress, question) &&
               tg_clock_now() < until)
            tg_clock_sleep(0.02);
        /* Again, since a copy need not be made in the order in which the answer was written. */
        if (found && tg_channel_find_slot(channel, sight->pid, &progress))
            look_at(&progress, question, sight);
    }
}
