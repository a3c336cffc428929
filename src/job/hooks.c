#include "job/hooks.h"

#include <string.h>

#include "job/ledger.h"
#include "job/probe.h"
#include "job/ranks.h"
#include "job/snapshot.h"

enum { METH_NOARGS = 4, CALLS_PER_REPORT = 256, NO_PASS = -1 };

typedef struct { /* PyMethodDef */
    const char *name;
    void *(*call)(void *held, void *unused);
    int flags;
    const char *documentation;
} method;

static struct {
    void *(*make_function)(method *method, void *held, void *module); /* PyCFunction_NewEx */
    void *(*make_bool)(long value);                                   /* PyBool_FromLong */
    void *(*tuple_item)(void *tuple, ptrdiff_t at);                   /* PyTuple_GetItem */
    void *(*call)(void *function, void *arguments);                   /* PyObject_CallObject */
    int (*is_true)(void *object);                                     /* PyObject_IsTrue */
    ptrdiff_t (*size)(void *object);                                  /* PyObject_Size */
    void (*release)(void *object);                                    /* Py_DecRef */
} python;

static int reported = NO_PASS; /* whether the forward pass under way has gradients */
static int calls_since_report;

static void *expect_pass(bool answer) {
    reported = NO_PASS;
    return python.make_bool(answer);
}

static void *await_batch(void *held, void *unused) {
    (void)held, (void)unused;
    tg_job_enter(TG_PHASE_DATA);
    return python.make_bool(false);
}

static void *batch(void *held, void *unused) {
    (void)held, (void)unused;
    tg_job_batch();
    return expect_pass(false);
}

static void *no_more_batches(void *held, void *unused) {
    (void)held, (void)unused;
    tg_job_enter(TG_PHASE_BETWEEN);
    return expect_pass(false);
}

static void *backward(void *held, void *unused) {
    (void)held, (void)unused;
    tg_job_arrive(true);
    tg_job_enter(TG_PHASE_STEP);
    return expect_pass(tg_job_will_record());
}

static void *step(void *held, void *unused) {
    (void)held, (void)unused;
    return expect_pass(tg_job_step());
}

static void *probe_due(void *held, void *unused) {
    (void)held, (void)unused;
    return python.make_bool(tg_job_probe_is_due());
}

static void *follows_resume_point(void *held, void *unused) {
    (void)held, (void)unused;
    return python.make_bool(tg_job_follows_resume_point());
}

static void *mark_due(void *held, void *unused) {
    (void)held, (void)unused;
    return python.make_bool(tg_job_ledger_is_due());
}

static void *snapshot_due(void *held, void *unused) {
    (void)held, (void)unused;
    return python.make_bool(tg_job_snapshot_due());
}

/* Holds (torch.is_grad_enabled, a table), and returns whether that has anything in it. Reports the first call
 * of a pass, and later ones now and then, for loops that report nothing else. */
static void *module_call(void *held, void *unused) {
    (void)unused;
    void *answer = python.call(python.tuple_item(held, 0), NULL);
    if (!answer)
        return NULL;
    int training = python.is_true(answer);
    python.release(answer);
    if (training != reported || ++calls_since_report == CALLS_PER_REPORT) {
        calls_since_report = 0;
        tg_job_forward(reported = training);
    }
    return python.make_bool(python.size(python.tuple_item(held, 1)) > 0);
}

#define METHOD(name)                                                                                         \
    { #name, name, METH_NOARGS, NULL }

void tg_job_hooks_prepare(void (*const *functions)(void)) {
    memcpy(&python, functions, sizeof python);
}

void *tg_job_hooks_make(const char *name, void *held) {
    static method methods[] = {METHOD(await_batch),
                               METHOD(batch),
                               METHOD(no_more_batches),
                               METHOD(backward),
                               METHOD(step),
                               METHOD(snapshot_due),
                               METHOD(mark_due),
                               METHOD(module_call),
                               METHOD(probe_due),
                               METHOD(follows_resume_point)};
    for (size_t at = 0; at < TG_COUNT(methods); at++)
        if (strcmp(methods[at].name, name) == 0)
            return python.make_function(&methods[at], held, NULL);
    return NULL;
}
