#include "job/stand_ins.h"

#include "job/ledger.h"
#include "job/python.h"

enum { MOST_STAND_INS = 48 };

static struct stand_in {
    tg_python_method method;
    void *module, *original, *handler;
    bool always;
} stand_ins[MOST_STAND_INS];
static int count;

static const struct stand_in *find(const void *module) {
    const struct stand_in *found = stand_ins;
    while (found->module != module)
        found++;
    return found;
}

static void *call_handler(void *module, void *arguments, void *keywords) {
    const struct stand_in *self = find(module);
    return tg_python.call(self->always || tg_job_ledger_in_top() ? self->handler : self->original, arguments,
                          keywords);
}

static void *follow_write(void *module, void *arguments, void *keywords) {
    const struct stand_in *self = find(module);
    tg_job_ledger_forget_opened();
    void *file = tg_python.call(self->original, arguments, keywords);
    if (!file || !*tg_job_ledger_opened())
        return file;
    void *answer = tg_python.call_with(self->handler, file, NULL);
    tg_python.release(answer ? answer : file);
    return answer ? file : NULL;
}

void *tg_job_stand_in(void *original, void *handler, void *module, void *module_name, const char *name,
                      const char *documentation, int mode) {
    if (count == MOST_STAND_INS) {
        tg_python.retain(original);
        return original;
    }
    struct stand_in *self = &stand_ins[count++];
    *self = (struct stand_in){
        {name, (void (*)(void))(mode == TG_STAND_IN_AFTER_WRITE ? follow_write : call_handler),
         TG_PYTHON_KEYWORDS, documentation},
        module,
        original,
        handler,
        mode == TG_STAND_IN_ALWAYS};
    return tg_python.make_function(&self->method, module, module_name);
}

void tg_job_type_changed(void *type) {
    tg_python.type_modified(type);
}
