/* Unwinding with elfutils' libdw, loaded at run time. The declarations below follow its libdwfl.h, so that
 * building needs none of its headers. */
#include "os/unwind.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "base/text.h"
#include "os/linux/pause.h"

typedef struct {
    void *find_elf;
    int (*find_debuginfo)(void *, void **, const char *, uint64_t, const char *, const char *, uint32_t,
                          char **);
    void *section_address, *debuginfo_path;
} file_callbacks;

typedef struct {
    pid_t (*next_thread)(void *session, void *context, void **thread_context);
    bool (*get_thread)(void *session, pid_t thread, void *context, void **thread_context);
    bool (*memory_read)(void *session, uint64_t address, uint64_t *word, void *context);
    bool (*set_initial_registers)(void *thread, void *thread_context);
    void *detach, *thread_detach;
} thread_callbacks;

/* Each is libdw's function of that name, after "dwfl_". */
typedef struct {
    void *(*begin)(const file_callbacks *);
    void (*end)(void *session);
    const char *(*errmsg)(int code);
    int (*linux_proc_report)(void *session, pid_t pid);
    int (*report_end)(void *session, void *removed, void *context);
    bool (*attach_state)(void *session, void *elf, pid_t pid, const thread_callbacks *, void *context);
    int (*getthread_frames)(void *session, pid_t thread, int (*visit)(void *, void *), void *context);
    bool (*thread_state_registers)(void *thread, int first, unsigned count, const uint64_t *values);
    void (*thread_state_register_pc)(void *thread, uint64_t value);
    bool (*frame_pc)(void *frame, uint64_t *address, bool *is_innermost);
    void *(*addrmodule)(void *session, uint64_t address);
    const char *(*module_info)(void *module, void *, uint64_t *start, uint64_t *end, void *, void *, void *,
                               void *);
    const char *(*module_addrinfo)(void *module, uint64_t address, uint64_t *offset, Elf64_Sym *, void *,
                                   void *, void *);
} libdw;

struct tg_unwinder {
    libdw dwfl;
    char *(*demangle)(const char *name, char *, size_t *, int *status);
    file_callbacks files;
    void *session;
    /* Of the thread that is being unwound. */
    const tg_thread_copy *copy;
    const uint8_t *stack;
    tg_native_frame *frames;
    size_t count, capacity;
};

static bool load_function(void *library, const char *name, void *into) {
    void *function = library ? dlsym(library, name) : NULL;
    memcpy(into, &function, sizeof function);
    return function != NULL;
}

static bool load(tg_unwinder *self) {
    load_function(dlopen("libstdc++.so.6", RTLD_LAZY), "__cxa_demangle", &self->demangle);
    void *library = dlopen("libdw.so.1", RTLD_LAZY);
#define LOAD(name) load_function(library, "dwfl_" #name, &self->dwfl.name)
    return load_function(library, "dwfl_linux_proc_find_elf", &self->files.find_elf) && LOAD(begin) &&
           LOAD(end) && LOAD(errmsg) && LOAD(linux_proc_report) && LOAD(report_end) && LOAD(attach_state) &&
           LOAD(getthread_frames) && LOAD(thread_state_registers) && LOAD(thread_state_register_pc) &&
           LOAD(frame_pc) && LOAD(addrmodule) && LOAD(module_info) && LOAD(module_addrinfo);
}

/* libdw's own search for separate debug files would ask a debuginfod server. */
static int find_no_debuginfo(void *module, void **data, const char *name, uint64_t base, const char *file,
                             const char *link, uint32_t checksum, char **found) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

static pid_t list_no_threads(void *session, void *context, void **thread_context) {
    (void)session, (void)context, (void)thread_context;
    return 0;
}

static bool get_thread(void *session, pid_t thread, void *context, void **thread_context) {
    (void)session, (void)thread;
    *thread_context = context;
    return true;
}

static bool read_copy(void *session, uint64_t address, uint64_t *word, void *context) {
    (void)session;
    const tg_unwinder *self = context;
    uint64_t offset = address - self->copy->stack_address;
    if (offset > self->copy->stack_size || offset + sizeof *word > self->copy->stack_size)
        return false;
    memcpy(word, self->stack + offset, sizeof *word);
    return true;
}

static bool set_registers(void *thread, void *context) {
    const tg_unwinder *self = context;
    int first = self->copy->paused ? 0 : TG_REGISTER_STACK;
    unsigned count = self->copy->paused ? TG_REGISTER_INSTRUCTION : 1;
    self->dwfl.thread_state_register_pc(thread, self->copy->instruction);
    return self->dwfl.thread_state_registers(thread, first, count, self->copy->registers + first);
}

tg_unwinder *tg_unwind_open(int64_t pid, tg_error *error) {
    static const thread_callbacks threads = {list_no_threads, get_thread, read_copy,
                                             set_registers,   NULL,       NULL};
    tg_unwinder *self = calloc(1, sizeof *self);
    if (!self) {
        tg_fail_no_memory(error);
    } else if (!load(self)) {
        tg_fail(error, TG_ERROR_NOT_FOUND,
                "libdw.so.1 is missing; install libdw1 (Debian, Ubuntu) or elfutils-libs (Fedora, RHEL)");
    } else {
        self->files.find_debuginfo = find_no_debuginfo;
        self->session = self->dwfl.begin(&self->files);
        int result = self->session ? self->dwfl.linux_proc_report(self->session, (pid_t)pid) : -1;
        if (result == 0 && self->dwfl.report_end(self->session, NULL, NULL) == 0 &&
            self->dwfl.attach_state(self->session, NULL, (pid_t)pid, &threads, self))
            return self;
        tg_fail(error, TG_ERROR_OTHER, "cannot read its modules: %s",
                result > 0 ? strerror(result) : self->dwfl.errmsg(-1));
    }
    tg_unwind_close(self);
    return NULL;
}

/* Returns 0 to go on. */
static int add_frame(void *state, void *context) {
    tg_unwinder *self = context;
    uint64_t address, start, end;
    bool is_innermost;
    if (self->count == self->capacity || !self->dwfl.frame_pc(state, &address, &is_innermost))
        return 1;
    address -= !is_innermost; /* a return address can lie just past the end of the caller */
    tg_native_frame *frame = &self->frames[self->count++];
    *frame = (tg_native_frame){.address = address, .module = ""};
    void *module = self->dwfl.addrmodule(self->session, address);
    const char *path = self->dwfl.module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
    if (path && address >= start && address < end) {
        frame->module = strncmp(path, "[vdso", 5) == 0 ? "[vdso]" : path; /* libdw adds the pid */
        frame->offset = address - start;
    }
    return 0;
}

size_t tg_unwind_frames(tg_unwinder *unwinder, const tg_thread_copy *copy, const uint8_t *stack,
                        tg_native_frame *frames, size_t capacity) {
    unwinder->copy = copy;
    unwinder->stack = stack;
    unwinder->frames = frames;
    unwinder->count = 0;
    unwinder->capacity = capacity;
    /* It reports an error at the end of many a whole stack, so its result says nothing. */
    unwinder->dwfl.getthread_frames(unwinder->session, (pid_t)copy->thread, add_frame, unwinder);
    return unwinder->count;
}

void tg_unwind_name(tg_unwinder *unwinder, uint64_t address, char *name, size_t size) {
    name[0] = '\0';
    Elf64_Sym symbol;
    uint64_t offset;
    void *module = unwinder->dwfl.addrmodule(unwinder->session, address);
    const char *raw =
        module ? unwinder->dwfl.module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;
    if (!raw || offset >= symbol.st_size) /* in a stripped module, the nearest name is another function's */
        return;
    char plain[4096];
    TG_FORMAT(plain, "%.*s", (int)strcspn(raw, "@"), raw);
    int status;
    char *demangled = unwinder->demangle && strncmp(plain, "_Z", 2) == 0
                          ? unwinder->demangle(plain, NULL, NULL, &status)
                          : NULL;
    tg_text_format(name, size, "%s", demangled ? demangled : plain);
    free(demangled);
}

void tg_unwind_close(tg_unwinder *unwinder) {
    if (unwinder && unwinder->session)
        unwinder->dwfl.end(unwinder->session);
    free(unwinder);
}
