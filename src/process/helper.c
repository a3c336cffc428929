#include "process/helper.h"

#include <stdlib.h>
#include <string.h>

#include "os/file.h"
#include "os/startup.h"
#include "process/run.h"

bool tg_helper_serve(const tg_helper *const *helpers, const char *name) {
    while (*helpers && strcmp(name, (*helpers)->name) != 0)
        helpers++;
    const tg_helper *helper = *helpers;
    if (!helper)
        return false;
    tg_startup_become_helper();
    size_t size = helper->request_size, held = 0, got = 1;
    char *request = malloc(size), *answer = calloc(1, helper->answer_size);
    while (request && answer && held < size && got &&
           tg_file_read(tg_file_standard(TG_STANDARD_INPUT), request + held, size - held, &got, NULL))
        held += got;
    bool ok = held == size;
    if (ok) {
        helper->work(request, answer);
        ok = tg_file_write(tg_file_standard(TG_STANDARD_OUTPUT), answer, helper->answer_size, NULL);
    }
    free(request);
    free(answer);
    return ok;
}

typedef struct {
    const atomic_int *stops;
    int stops_to_abandon;
} call;

static bool is_wanted(void *context, int64_t pid, double seconds) {
    (void)pid, (void)seconds;
    const call *self = context;
    return *self->stops < self->stops_to_abandon;
}

bool tg_helper_call(const tg_helper *helper, const void *request, void *answer, double seconds,
                    const atomic_int *stops, tg_error *error) {
    char *arguments[] = {"tg-helper", TG_HELPER_COMMAND, (char *)helper->name, NULL};
    tg_process_request process = {.arguments = arguments,
                                  .program = tg_startup_program(),
                                  .input = request,
                                  .input_size = helper->request_size,
                                  .answer = answer,
                                  .answer_size = helper->answer_size,
                                  .seconds = seconds,
                                  .watch = is_wanted,
                                  .context = &(call){stops, *stops + 2}};
    tg_process_result result;
    bool started = tg_process_run(&process, &result, error);
    /* A scheduler's signal to the whole group kills a helper that has not yet blocked it, nor begun
     * its work. */
    if (result.exit.kind == TG_EXIT_STOPPED && result.answered < helper->answer_size)
        started = tg_process_run(&process, &result, error);
    if (result.answered == helper->answer_size)
        return true;
    memset(answer, 0, helper->answer_size);
    return started ? tg_fail(error, TG_ERROR_OTHER, "its helper %s", result.killed ? "took too long" : "died")
                   : tg_error_context(error, "cannot start a helper");
}
