/* Python's audit hook, by which we hear of every open, rename and copy. It is in C because Python calls it
 * for all audited events, id() among them, and because torch.compile would trace a Python function. We link
 * to no Python: the layer hands us the few functions of the stable ABI that we need. */
#include <string.h>

#include "job/save.h"

static struct {
    void *(*tuple_item)(void *tuple, ptrdiff_t at); /* PyTuple_GetItem */
    int64_t (*as_number)(void *number);             /* PyLong_AsLongLong */
    int (*encode_path)(void *path, void **bytes);   /* PyUnicode_FSConverter */
    const char *(*as_text)(void *bytes);            /* PyBytes_AsString */
    void (*release)(void *object);                  /* Py_DecRef */
    void (*clear_error)(void);                      /* PyErr_Clear */
    void *(*leave_python)(void);                    /* PyEval_SaveThread */
    void (*enter_python)(void *thread);             /* PyEval_RestoreThread */
} python;

static int64_t write_flags, anew_flags;

void tg_job_audit_prepare(void (*const *functions)(void), int writes, int anew) {
    write_flags = writes;
    anew_flags = anew;
    memcpy(&python, functions, sizeof python);
    tg_job_trial_watching();
}

static void *path_argument(void *arguments, ptrdiff_t at) {
    void *path = python.tuple_item(arguments, at), *bytes = NULL;
    return path && python.encode_path(path, &bytes) ? bytes : NULL;
}

static int64_t number_argument(void *arguments, ptrdiff_t at) {
    void *number = python.tuple_item(arguments, at);
    return number ? python.as_number(number) : 0;
}

/* (path, mode, flags) */
static void on_open(void *arguments) {
    int64_t flags = number_argument(arguments, 2);
    void *path = flags > 0 && flags & write_flags ? path_argument(arguments, 0) : NULL;
    if (!path)
        return;
    const char *text = python.as_text(path);
    void *thread = python.leave_python();
    tg_job_save_opening(text, (flags & anew_flags) != 0);
    python.enter_python(thread);
    python.release(path);
}

/* (from, to), and perhaps a folder for each: a path is relative to its folder unless that is negative. */
static void on_two_paths(void *arguments, bool has_folders, void (*tell)(const char *from, const char *to)) {
    void *from = path_argument(arguments, 0), *to = from ? path_argument(arguments, 1) : NULL;
    if (to && (!has_folders || (number_argument(arguments, 2) < 0 && number_argument(arguments, 3) < 0))) {
        const char *source = python.as_text(from), *target = python.as_text(to);
        void *thread = python.leave_python();
        tell(source, target);
        python.enter_python(thread);
    }
    python.release(from);
    python.release(to);
}

int tg_job_audit(const char *event, void *arguments, void *unused) {
    (void)unused;
    if ((event[0] != 'o' && strcmp(event, "shutil.copyfile") != 0) || !tg_job_progress() ||
        tg_job_progress()->role == TG_ROLE_LOADER_WORKER)
        return 0;
    if (strcmp(event, "open") == 0)
        on_open(arguments);
    else if (strcmp(event, "os.rename") == 0)
        on_two_paths(arguments, true, tg_job_save_renaming);
    else if (strcmp(event, "os.link") == 0)
        on_two_paths(arguments, true, tg_job_save_copying);
    else if (strcmp(event, "shutil.copyfile") == 0)
        on_two_paths(arguments, false, tg_job_save_copying);
    else
        return 0;
    python.clear_error(); /* the path was a descriptor, say */
    return 0;
}
