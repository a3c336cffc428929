/* Runs our inventory script in the user's Python, which may crash or hang as it imports PyTorch. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor/inventory.h"
#include "doctor/parts.h"
#include "os/path.h"
#include "process/run.h"

/* A first import from a network disk, or past a virus scanner, can take minutes. */
static const double least_patience = 180;

typedef struct {
    const tg_exam *exam;
    const char *python;
    char script[TG_PATH_MAX];
    tg_process_result result;
    tg_inventory inventory;
    tg_gpu_survey survey;
} install_test;

static bool watch(void *context, int64_t pid, double seconds) {
    (void)pid, (void)seconds;
    install_test *test = context;
    tg_exam_progress(test->exam, "importing PyTorch");
    return !tg_exam_is_stopped(test->exam);
}

static void hear(void *context, const char *line) {
    tg_inventory_read_line(&((install_test *)context)->inventory, line);
}

static bool take_inventory(install_test *test, const char *python, tg_error *error) {
    char *arguments[] = {(char *)(test->python = python), test->script, NULL};
    tg_process_request request = {.arguments = arguments,
                                  .hear = hear,
                                  .seconds = least_patience + test->exam->request->seconds,
                                  .watch = watch,
                                  .context = test};
    memset(&test->inventory, 0, sizeof test->inventory);
    return tg_process_run(&request, &test->result, error);
}

/* `python` may be Python 2, or the stub that opens Windows' store. */
static bool find_python(install_test *test, tg_error *error) {
    if (test->exam->request->python)
        return take_inventory(test, test->exam->request->python, error);
    return (take_inventory(test, "python", error) && test->inventory.python[0]) ||
           take_inventory(test, "python3", error);
}

static void judge_ending(const install_test *test, tg_check *check) {
    const tg_inventory *inventory = &test->inventory;
    bool finished = strcmp(inventory->doing, "nothing") == 0;
    if (inventory->error[0]) {
        tg_check_conclude(check, TG_CHECK_FAILED, "%s raised %s", inventory->doing, inventory->error);
    } else if (finished && inventory->torch[0]) {
        tg_check_conclude(check, TG_CHECK_PASSED, "Python %s", inventory->python);
    } else if (finished) {
        tg_check_conclude(check, TG_CHECK_NOTE, "Python %s has no PyTorch, so there is no build to check",
                          inventory->python);
        tg_check_advise(check, "Name the Python that you train with: --python PATH");
    } else if (test->result.seconds_left <= 0) {
        tg_check_conclude(check, TG_CHECK_NOT_RUN, "%s had not ended after %s", inventory->doing,
                          tg_text_duration(least_patience + test->exam->request->seconds).text);
    } else {
        bool own_doing = test->result.exit.kind == TG_EXIT_FAULT || test->result.exit.kind == TG_EXIT_CODE;
        tg_check_conclude(check, own_doing ? TG_CHECK_FAILED : TG_CHECK_NOT_RUN, "%s ended in %s",
                          inventory->doing, test->result.exit.words);
        if (inventory->last_line[0])
            tg_check_observe(check, "%s", inventory->last_line);
    }
    if (check->result == TG_CHECK_FAILED)
        tg_check_advise(check,
                        "Try it with LD_LIBRARY_PATH and PYTHONPATH unset, and then in a fresh environment");
}

/* A PyTorch for CUDA on a machine with no NVIDIA GPU is ordinary. */
static void look_for_driver(install_test *test) {
    const tg_gpu_survey *survey = &test->survey;
    tg_child_end end = tg_gpu_survey_take(test->exam, 0, &test->survey);
    tg_check check = tg_check_about(TG_PART_INSTALL, "driver", test->inventory.executable);
    if (!test->inventory.cuda[0] || survey->driver_cuda)
        return;
    if (end.ending != TG_CHILD_FINISHED)
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the search for GPUs %s", end.words);
    else
        tg_check_conclude(&check, survey->is_absent ? TG_CHECK_NOTE : TG_CHECK_FAILED,
                          "%s, so this PyTorch uses only the CPU", survey->no_driver);
    if (check.result == TG_CHECK_FAILED)
        tg_check_advise(&check,
                        "Reboot if the driver was updated since the last boot; otherwise install it again");
    tg_exam_add(test->exam, &check);
}

static void inspect(install_test *test) {
    const tg_exam *exam = test->exam;
    const tg_inventory *inventory = &test->inventory;
    tg_error error;
    bool started = find_python(test, &error), named = exam->request->python != NULL;
    const char *subject = inventory->executable[0] ? inventory->executable : named ? test->python : "";
    tg_check check = tg_check_about(TG_PART_INSTALL, "python", subject);
    if (tg_exam_is_stopped(exam)) {
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "the check was interrupted");
    } else if (inventory->python[0]) {
        judge_ending(test, &check);
    } else if (!named && test->result.seconds_left > 0) {
        tg_check_conclude(&check, TG_CHECK_NOTE, "there is no working Python on the PATH");
        tg_check_advise(&check, "If you train with one, name it: --python PATH");
    } else if (!started) {
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "cannot start %s: %s", test->python, error.text);
    } else {
        tg_check_conclude(&check, TG_CHECK_NOT_RUN, "%s did not answer as Python 3.9 or later would: %s",
                          test->python,
                          test->result.seconds_left > 0 ? test->result.exit.words : "it had to be killed");
        if (inventory->last_line[0])
            tg_check_observe(&check, "%s", inventory->last_line);
    }
    tg_exam_add(exam, &check);
    if (inventory->torch[0])
        look_for_driver(test);
    tg_inventory_judge(exam, inventory, &test->survey);
}

void tg_install_test(const tg_exam *exam) {
    install_test *test = calloc(1, sizeof *test);
    const char *layer = exam->request->layer;
    if (test && layer && tg_path_join(test->script, layer, "trainguard/_scripts/inventory.py", NULL)) {
        test->exam = exam;
        inspect(test);
    } else {
        tg_check check = tg_check_about(TG_PART_INSTALL, "python", "");
        tg_check_conclude(&check, TG_CHECK_NOT_RUN,
                          test ? "trainguard's own Python files are missing" : "out of memory");
        tg_exam_add(exam, &check);
    }
    free(test);
}
