#include "watch/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "base/secrets.h"
#include "model/ranks.h"
#include "os/gpu_code.h"
#include "os/memory.h"
#include "watch/stack_capture.h"
#include "watch/stack_listing.h"
#include "watch/stack_summary.h"

enum { MOST_NATIVE_FRAMES = 512, NAME = 200 };

static uint64_t hash_text(uint64_t hash, const char *text) {
    return tg_text_hash(hash, text, strlen(text) + 1);
}

/* False when the process has ended. */
static bool write_heading(tg_stack_listing *listing, const tg_stacks_process *process) {
    char command[1024];
    tg_process identity;
    bool alive = tg_process_identify(process->pid, &identity);
    tg_inspect_command(process->pid, command, sizeof command);
    TG_SECRETS_HIDE(command);
    tg_text_join_lines(command);
    tg_figure rank = {""};
    if (process->is_rank)
        TG_FORMAT(rank.text, " %d, process", (int)process->rank);
    tg_stack_listing_line(listing, "\n%s%s %lld: %s", process->label, rank.text, (long long)process->pid,
                          alive ? command : "it has ended");
    return alive;
}

/* Python stacks. */

typedef struct {
    tg_stack_listing *listing;
    int64_t pid, thread;
    bool is_main, started;
    uint64_t hash;
} python_pass;

static void end_python_thread(python_pass *pass) {
    tg_thread_activity activity;
    if (!pass->started)
        return;
    bool known = (pass->thread || pass->is_main) && tg_inspect_thread(pass->pid, pass->thread, &activity);
    tg_stack_listing_add_thread(pass->listing, pass->thread, pass->is_main,
                                known ? activity.wait : TG_WAIT_UNKNOWN, pass->hash);
}

static bool add_python_frame(void *context, const tg_python_frame *frame) {
    python_pass *pass = context;
    if (frame->depth == 0) {
        end_python_thread(pass);
        pass->thread = frame->thread;
        pass->is_main = frame->is_main;
        pass->started = true;
        pass->hash = TG_HASH_START;
    }
    char line[400];
    TG_FORMAT(line, "%s:%d in %s", frame->file, frame->line, frame->function);
    tg_stack_listing_add_frame(pass->listing, line);
    pass->hash = hash_text(pass->hash, line);
    return true;
}

static void write_python(tg_stack_listing *listing, const tg_stacks_process *process) {
    if (!write_heading(listing, process))
        return;
    python_pass pass = {.listing = listing, .pid = process->pid};
    if (!process->python.version)
        tg_stack_listing_line(listing, "  none: it is not Python, or trainguard's layer is not loaded in it");
    else if (!tg_python_walk(process->pid, &process->python, add_python_frame, &pass))
        tg_stack_listing_line(listing,
                              "  not read: its interpreter has shut down, or we may not read its memory");
    else if (!pass.started)
        tg_stack_listing_line(listing, "  none: no thread is in Python code");
    end_python_thread(&pass);
    tg_stack_listing_write_threads(listing);
}

static bool hash_frame(void *context, const tg_python_frame *frame) {
    uint64_t *hash = context;
    *hash = tg_text_hash(hash_text(*hash, frame->file), &frame->line, sizeof frame->line);
    return true;
}

/* Ranks whose threads are all in the same places are written once. */
static void write_all_python(tg_stack_listing *listing, const tg_stacks_process *processes,
                             tg_whereabouts *where, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (processes[i].is_rank && where[i].has_place)
            tg_python_walk(processes[i].pid, &processes[i].python, hash_frame, &where[i].threads);
    for (size_t i = 0; i < count; i++) {
        tg_rank_list group = {0};
        bool is_written = false;
        for (size_t other = 0; where[i].threads && other < count; other++)
            if (where[other].threads == where[i].threads) {
                is_written |= other < i;
                tg_rank_list_add(&group, processes[other].rank);
            }
        if (group.count > 1 && !is_written)
            tg_stack_listing_line(listing, "\n%s are alike. The first of them:", tg_rank_list_text(&group));
        if (!is_written)
            write_python(listing, &processes[i]);
    }
}

/* Native stacks. */

typedef struct {
    tg_stack_listing *listing;
    tg_unwinder *unwinder; /* may be NULL */
    tg_whereabouts *where;
    bool started;
    tg_location only_location;
    tg_native_frame frames[MOST_NATIVE_FRAMES];
} native_pass;

static size_t find_frames(native_pass *pass, const tg_thread_copy *copy, const uint8_t *stack) {
    if (!copy->instruction)
        return 0;
    size_t count =
        pass->unwinder ? tg_unwind_frames(pass->unwinder, copy, stack, pass->frames, MOST_NATIVE_FRAMES) : 0;
    if (count)
        return count;
    tg_memory_locate(copy->pid, copy->instruction, &pass->only_location);
    pass->frames[0] =
        (tg_native_frame){copy->instruction, pass->only_location.module, pass->only_location.offset};
    return 1;
}

static void describe_frame(const native_pass *pass, const tg_native_frame *frame, tg_text *text) {
    char name[NAME] = "";
    if (pass->unwinder)
        tg_unwind_name(pass->unwinder, frame->address, name, sizeof name);
    if (name[0])
        tg_text_add(text, "%s%s in ", name, strlen(name) == sizeof name - 1 ? "..." : "");
    if (frame->module[0])
        tg_text_add(text, "%s+0x%llx", tg_path_name(frame->module), (unsigned long long)frame->offset);
    else
        tg_text_add(text, "0x%llx", (unsigned long long)frame->address);
}

/* For a process with no Python place. One that waits is in a system library, whose caller says more. */
static void add_native_place(native_pass *pass, tg_wait wait, size_t count) {
    size_t at = 0;
    while (wait != TG_WAIT_RUNNING && at < count &&
           strcmp(pass->frames[at].module, pass->frames[0].module) == 0)
        at++;
    tg_text text = TG_TEXT(pass->where->text);
    tg_text_add(&text, "%s at ", tg_wait_words(wait));
    describe_frame(pass, &pass->frames[at < count ? at : 0], &text);
}

/* The driver's own threads wait in it all day, but nothing else has called them. */
static bool is_calling_gpu_driver(const tg_native_frame *frames, size_t count) {
    bool in_driver = false;
    for (size_t i = 0; i < count; i++) {
        tg_code_kind kind = frames[i].module[0] ? tg_gpu_code_kind(frames[i].module) : TG_CODE_NONE;
        if (kind == TG_CODE_OTHER)
            return in_driver;
        in_driver |= kind == TG_CODE_GPU_DRIVER;
    }
    return false;
}

static bool add_native_thread(void *context, const tg_thread_copy *copy, const uint8_t *stack) {
    native_pass *pass = context;
    size_t count = find_frames(pass, copy, stack);
    bool is_main = !pass->started;
    pass->started = true;
    if (is_main && count && !pass->where->has_place)
        add_native_place(pass, copy->wait, count);
    pass->where->in_gpu_driver |= is_calling_gpu_driver(pass->frames, count);

    uint64_t hash = hash_text(TG_HASH_START, copy->note);
    for (const tg_native_frame *frame = pass->frames; frame < pass->frames + count; frame++) {
        uint64_t place = frame->module[0] ? frame->offset : frame->address;
        hash = tg_text_hash(hash_text(hash, frame->module), &place, sizeof place);
    }
    if (!tg_stack_listing_knows(pass->listing, hash)) { /* finding names is the slow part */
        char line[600];
        for (size_t i = 0; i < count; i++) {
            tg_text text = TG_TEXT(line);
            describe_frame(pass, &pass->frames[i], &text);
            tg_stack_listing_add_frame(pass->listing, line);
        }
        if (count == MOST_NATIVE_FRAMES)
            tg_stack_listing_add_frame(pass->listing, "(deeper frames are left out)");
        if (!copy->paused) {
            TG_FORMAT(line, count ? "(may end early, since it was not paused: %s)" : "(not read: %s)",
                      copy->note);
            tg_stack_listing_add_frame(pass->listing, line);
        }
    }
    tg_stack_listing_add_thread(pass->listing, copy->thread, is_main, copy->wait, hash);
    return true;
}

static void write_native(tg_stack_listing *listing, const tg_stacks_process *process, const char *capture,
                         tg_whereabouts *where) {
    if (!write_heading(listing, process))
        return;
    tg_error error;
    native_pass pass = {.listing = listing, .unwinder = tg_unwind_open(process->pid, &error), .where = where};
    if (!pass.unwinder)
        tg_stack_listing_line(listing, "  no more than each thread's current instruction: %s", error.text);
    tg_stack_capture_visit(capture, process->pid, add_native_thread, &pass);
    tg_stack_listing_write_threads(listing);
    tg_unwind_close(pass.unwinder);
}

bool tg_stacks_write(const tg_stacks_process *processes, size_t count, const char *capture, const char *path,
                     char *summary, size_t summary_size, tg_error *error) {
    tg_text lines = tg_text_over(summary, summary_size);
    tg_whereabouts *where = calloc(count + 1, sizeof *where);
    tg_stack_listing *listing = where ? tg_stack_listing_open(path) : NULL;
    if (!listing) {
        free(where);
        return tg_fail(error, TG_ERROR_NO_MEMORY, "cannot write %s: out of memory", path);
    }
    for (size_t i = 0; i < count; i++)
        tg_stack_summary_find(&processes[i], &where[i]);
    tg_stack_summary_write(processes, where, count, &lines);
    tg_stack_listing_line(listing, "== Summary ==\n\n%s", summary);

    tg_stack_listing_line(listing, "\n== Python stacks, innermost call first ==");
    write_all_python(listing, processes, where, count);
    tg_stack_listing_line(listing, "\n== Native stacks, innermost call first ==");
    for (size_t i = 0; i < count; i++)
        write_native(listing, &processes[i], capture, &where[i]);

    lines = tg_text_over(summary, summary_size); /* again, now that native places are known */
    tg_stack_summary_write(processes, where, count, &lines);
    free(where);
    return tg_stack_listing_close(listing, error);
}
