/* A capture file is a tg_thread_copy and its stack, again and again. */
#include "watch/stack_capture.h"

#include <stdlib.h>

#include "os/file.h"
#include "watch/stacks.h"

typedef struct {
    int64_t pid;
    uint8_t *stack;
    tg_copy_visitor *visit;
    void *context;
} copier;

static bool read_whole(tg_file file, uint64_t offset, void *buffer, size_t size) {
    size_t got;
    return tg_file_read_at(file, offset, buffer, size, &got, NULL) && got == size;
}

static bool visit_saved(const char *capture, const copier *job) {
    tg_file file;
    if (!capture || !tg_file_open(&file, capture, TG_OPEN_READ, NULL))
        return false;
    bool found = false;
    tg_thread_copy copy;
    for (uint64_t at = 0; read_whole(file, at, &copy, sizeof copy); at += sizeof copy + copy.stack_size) {
        if (copy.pid != job->pid)
            continue;
        if (copy.stack_size > TG_UNWIND_STACK_MAX ||
            !read_whole(file, at + sizeof copy, job->stack, copy.stack_size))
            break;
        found = true;
        copy.note[sizeof copy.note - 1] = '\0';
        if (!job->visit(job->context, &copy, job->stack))
            break;
    }
    tg_file_close(&file);
    return found;
}

static bool visit_live(void *context, int64_t thread) {
    const copier *job = context;
    tg_thread_copy copy;
    return !tg_unwind_copy(job->pid, thread, &copy, job->stack) ||
           job->visit(job->context, &copy, job->stack);
}

void tg_stack_capture_visit(const char *capture, int64_t pid, tg_copy_visitor *visit, void *context) {
    copier job = {.pid = pid, .stack = malloc(TG_UNWIND_STACK_MAX), .visit = visit, .context = context};
    if (job.stack && !visit_saved(capture, &job))
        tg_inspect_threads(pid, visit_live, &job);
    free(job.stack);
}

typedef struct {
    tg_file file;
    bool written;
    tg_error *error;
} saver;

static bool save(void *context, const tg_thread_copy *copy, const uint8_t *stack) {
    saver *to = context;
    to->written = tg_file_write(to->file, copy, sizeof *copy, to->error) &&
                  tg_file_write(to->file, stack, copy->stack_size, to->error);
    return to->written;
}

bool tg_stacks_capture(const tg_stacks_process *processes, size_t count, const char *capture,
                       tg_error *error) {
    saver to = {.written = true, .error = error};
    if (!tg_file_open(&to.file, capture, TG_OPEN_CREATE, error))
        return false;
    for (size_t i = 0; i < count && to.written; i++)
        tg_stack_capture_visit(NULL, processes[i].pid, save, &to);
    tg_file_close(&to.file);
    return to.written;
}
