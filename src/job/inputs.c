/* All of this is in C so that the job cannot tell: no frame of ours is in its tracebacks or its profiles, and
 * torch.compile has nothing to trace. */
#include "job/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "inputs/paths.h"
#include "inputs/reads.h"
#include "job/job.h"
#include "job/python.h"
#include "os/clock.h"

enum { DEEPEST = 100, PLACES = 4096, POLLING = 300 };

/* A job without steps has moved on from reading its settings once this has passed. */
static const double settling_seconds = 1;

static tg_inputs_table *table;
static char standard_folder[TG_PATH_MAX], our_folder[TG_PATH_MAX];
static int64_t write_flags;
static void *open_functions[2]; /* Python's own, and the one that supplies */

/* This table has when the process first read each file from each site. */
static struct {
    uint64_t key, steps, count;
    double time;
} first_reads[PLACES];

/* `out` holds TG_PATH_MAX bytes. False for a descriptor, say. */
static bool copy_path(char *out, void *object) {
    void *bytes = NULL;
    bool ok = object && tg_python.encode_path(object, &bytes) &&
              tg_text_format(out, TG_PATH_MAX, "%s", tg_python.as_text(bytes));
    tg_python.release(bytes);
    tg_python.clear_error();
    return ok;
}

static bool is_below(const char *path, const char *folder) {
    return tg_inputs_shown(path, folder) != path;
}

/* Makes `path` one from the root. */
static bool is_users(char *path) {
    char given[TG_PATH_MAX];
    return path[0] && path[0] != '<' && !strstr(path, "site-packages") && TG_FORMAT(given, "%s", path) &&
           tg_path_absolute(path, given, NULL) && !is_below(path, standard_folder) &&
           !is_below(path, our_folder) && tg_inputs_is_users(path, table->working_folder);
}

static bool copy_attribute(char *out, void *object, const char *name) {
    void *value = object ? tg_python.attribute(object, name) : NULL;
    bool ok = copy_path(out, value);
    tg_python.release(value);
    return ok;
}

/* Returns whether the module reads a file only to show, copy or run it. */
static bool only_passes_on(const char *module, const char *path) {
    static const char *const copiers[] = {"shutil.py", "zipfile", "tarfile.py", "linecache.py",
                                          "tokenize.py"};
    for (size_t i = 0; i < TG_COUNT(copiers); i++)
        if (is_below(module, standard_folder) &&
            tg_text_starts_with(module + strlen(standard_folder) + 1, copiers[i]))
            return true;
    return tg_inputs_language_of(path) == TG_LANGUAGE_PYTHON &&
           (tg_text_starts_with(module, "<frozen") || strstr(module, "importlib") || strstr(module, "runpy"));
}

/* Fills in the site, from all frames but ours and the importer's, which differ from attempt to attempt. */
static void describe_stack(tg_inputs_reading *reading) {
    char module[TG_PATH_MAX];
    void *frame = tg_python.frame();
    tg_python.retain(frame);
    reading->site = TG_HASH_START;
    reading->is_peek = true;
    bool is_innermost = true;
    for (int depth = 0; frame && depth < DEEPEST; depth++) {
        void *code = tg_python.attribute(frame, "f_code"); /* the outermost frame's f_back is None */
        bool has_code = copy_attribute(module, code, "co_filename");
        void *line = has_code ? tg_python.attribute(frame, "f_lineno") : NULL;
        if (line && !is_below(module, our_folder)) {
            int64_t number = tg_python.as_number(line);
            if (is_innermost)
                reading->is_peek = only_passes_on(module, reading->path);
            is_innermost = false;
            if (module[0] != '<' && !strstr(module, "runpy"))
                reading->site = tg_text_hash(reading->site + (uint64_t)number, tg_path_name(module),
                                             strlen(tg_path_name(module)));
        }
        tg_python.clear_error();
        void *caller = has_code ? tg_python.attribute(frame, "f_back") : NULL;
        tg_python.release(line);
        tg_python.release(code);
        tg_python.release(frame);
        frame = caller;
    }
    tg_python.release(frame);
    tg_python.clear_error();
}

/* A restart's top may take long, and skip whole stages, before its first step. Until then nothing is read
 * again, unless the job is polling the file. */
static bool is_again(const tg_inputs_reading *reading) {
    const tg_progress *progress = tg_job_progress();
    uint64_t key = tg_inputs_hash(reading->path) + reading->site;
    size_t at = key % PLACES;
    for (int probe = 0; probe < 16 && first_reads[at].key && first_reads[at].key != key; probe++)
        at = (at + 1) % PLACES;
    if (first_reads[at].key != key) {
        first_reads[at].key = key;
        first_reads[at].count = 0;
        first_reads[at].steps = progress->steps;
        first_reads[at].time = tg_clock_now();
    }
    bool is_under_way = table->stepping || !table->stepped_before || ++first_reads[at].count > POLLING;
    return progress->steps > first_reads[at].steps ||
           (is_under_way && tg_clock_now() - first_reads[at].time > settling_seconds) ||
           (progress->role == TG_ROLE_LOADER_WORKER && reading->kind == TG_INPUTS_TEXT && table->stepping);
}

static const tg_inputs_file *on_run(char *path, tg_inputs_kind kind) {
    if (!is_users(path))
        return NULL;
    tg_inputs_reading reading = {.path = path, .kind = kind};
    reading.is_again = is_again(&reading);
    return tg_inputs_on_read(table, &reading);
}

static void on_exec(char *path) {
    if (tg_inputs_package_of(path))
        tg_inputs_on_read(table, &(tg_inputs_reading){.path = path, .kind = TG_INPUTS_PACKAGE});
    else
        on_run(path, TG_INPUTS_CODE);
}

static bool may_be_text(const char *path) {
    tg_inputs_language language = tg_inputs_language_of(path);
    return language == TG_LANGUAGE_PYTHON || language == TG_LANGUAGE_SETTINGS ||
           language == TG_LANGUAGE_PLAIN;
}

static const tg_inputs_file *on_read(char *path) {
    if (!may_be_text(path) || !is_users(path) || !tg_inputs_may_count(table, path))
        return NULL;
    tg_inputs_reading reading = {.path = path, .kind = TG_INPUTS_TEXT};
    describe_stack(&reading);
    if (tg_inputs_find(table, TG_INPUTS_CODE, tg_inputs_hash(path), 0))
        reading = (tg_inputs_reading){.path = path, .kind = TG_INPUTS_CODE, .is_peek = true};
    reading.is_again = !reading.is_peek && is_again(&reading);
    return tg_inputs_on_read(table, &reading);
}

static void on_write(char *path) {
    if (tg_inputs_language_of(path) != TG_LANGUAGE_OTHER && is_users(path))
        tg_inputs_on_write(table, path);
}

static bool path_argument(char *out, void *arguments, ptrdiff_t at) {
    return copy_path(out, tg_python.tuple_item(arguments, at));
}

/* (path, mode, flags). os.open() has no mode, and is as often a lock or a flush as a read. */
static void on_open(void *arguments) {
    char path[TG_PATH_MAX], mode[TG_PATH_MAX];
    if (!path_argument(path, arguments, 0))
        return;
    int64_t flags = tg_python_number_argument(arguments, 2);
    if (flags > 0 && flags & write_flags)
        on_write(path);
    else if (path_argument(mode, arguments, 1))
        on_read(path);
}

/* (from, to, and a folder's descriptor for each) */
static void on_rename(void *arguments) {
    char from[TG_PATH_MAX], to[TG_PATH_MAX];
    if (tg_python_number_argument(arguments, 2) < 0 && tg_python_number_argument(arguments, 3) < 0 &&
        path_argument(from, arguments, 0) && path_argument(to, arguments, 1) && is_users(to) &&
        (is_users(from) || tg_path_is_rooted(from)))
        tg_inputs_on_rename(table, from, to);
}

static bool is_ready(void) {
    return table && tg_job_progress() && tg_python.is_running();
}

static int audit(const char *event, void *arguments, void *unused) {
    (void)unused;
    char path[TG_PATH_MAX];
    if (event[0] == 'b' || !is_ready()) /* builtins.id is most of all events */
        return 0;
    if (strcmp(event, "open") == 0) {
        on_open(arguments);
    } else if (strcmp(event, "exec") == 0) { /* of a module's code too, wherever its bytecode came from */
        if (copy_attribute(path, tg_python.tuple_item(arguments, 0), "co_filename"))
            on_exec(path);
    } else if (strcmp(event, "import") == 0) { /* it has a path only for an extension module */
        if (path_argument(path, arguments, 1))
            on_run(path, TG_INPUTS_BINARY);
    } else if (strcmp(event, "os.rename") == 0) {
        on_rename(arguments);
    } else if (strcmp(event, "os.remove") == 0) {
        if (tg_python_number_argument(arguments, 1) < 0 && path_argument(path, arguments, 0))
            on_write(path);
    } else if (strcmp(event, "shutil.rmtree") == 0) {
        if (path_argument(path, arguments, 0) && is_users(path))
            tg_inputs_on_write_folder(table, path);
    }
    return 0;
}

void tg_job_inputs_begin(void) {
    if (table && tg_job_progress())
        tg_inputs_on_start(table);
}

int tg_job_inputs_watch(const char *standard, const char *ours, int flags) {
    static tg_shared_memory memory;
    const char *name = getenv(TG_INPUTS_VARIABLE);
    if (!name || !tg_shared_memory_open(&memory, name, sizeof *table, NULL))
        return 0;
    TG_FORMAT(standard_folder, "%s", standard);
    TG_FORMAT(our_folder, "%s", ours);
    write_flags = flags;
    table = memory.data;
    tg_job_inputs_begin();
    return tg_python.add_audit_hook(audit, NULL) == 0;
}

int tg_job_inputs_supplies(void) {
    return table && table->supplies;
}

static const tg_inputs_file *find_kept(void *object, bool runs) {
    char path[TG_PATH_MAX];
    if (!is_ready() || !table->supplies || !copy_path(path, object))
        return NULL;
    return runs ? on_run(path, TG_INPUTS_CODE) : on_read(path);
}

void *tg_job_inputs_kept(void *path, int runs) {
    const tg_inputs_file *file = find_kept(path, runs);
    const char *kept = file ? tg_inputs_kept(table, file) : NULL;
    return kept ? tg_python.make_bytes(kept, (ptrdiff_t)file->size) : tg_python.build("");
}

const char *tg_job_inputs_missing(int index) {
    if (!table->has_missing_code)
        return NULL;
    TG_INPUTS_EACH (file, table)
        if (file->kind == TG_INPUTS_CODE && file->content && !tg_file_exists(tg_inputs_path(table, file)) &&
            index-- == 0)
            return tg_inputs_path(table, file);
    return NULL;
}

static void *argument(void *arguments, void *keywords, ptrdiff_t at, const char *name) {
    void *value = tg_python.tuple_item(arguments, at);
    tg_python.clear_error();
    return value || !keywords ? value : tg_python.dict_item(keywords, name);
}

static void *open_file(void *held, void *arguments, void *keywords) {
    (void)held;
    char mode[TG_PATH_MAX];
    bool writes = copy_path(mode, argument(arguments, keywords, 1, "mode")) && strpbrk(mode, "wax+");
    bool is_supplied = !writes && find_kept(argument(arguments, keywords, 0, "file"), false);
    return tg_python.call(open_functions[is_supplied], arguments, keywords);
}

void *tg_job_inputs_make_open(void *original, void *supplier, const char *documentation, void *module) {
    static char text[8192];
    static tg_python_method open_method = {"open", (void (*)(void))open_file, TG_PYTHON_KEYWORDS, text};
    TG_FORMAT(text, "%s", documentation);
    tg_python.retain(open_functions[false] = original);
    tg_python.retain(open_functions[true] = supplier);
    void *name = tg_python.attribute(original, "__module__");
    void *function = tg_python.make_function(&open_method, module, name);
    tg_python.release(name);
    return function;
}
