#include "host/history_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "disk/durable.h"
#include "disk/jsonl.h"
#include "host/history.h"
#include "os/lock.h"
#include "os/owner.h"
#include "os/places.h"
#include "os/usage.h"

static const double longest_lock_wait = 2;

bool tg_host_history_path(char *path, const char *name, tg_error *error) {
    size_t size = TG_PATH_MAX;
    bool moved = uv_os_getenv("TRAINGUARD_STATE", path, &size) == 0 && path[0];
    if (!moved && !(tg_places_state(path) && tg_path_join(path, path, "trainguard", NULL)))
        return tg_fail(error, TG_ERROR_NOT_FOUND,
                       "this user has no state folder; name one in TRAINGUARD_STATE");
    return tg_path_join(path, path, name, error);
}

const tg_host_identity *tg_host_identify(void) {
    static tg_host_identity self;
    if (self.processor[0])
        return &self;
    char raw[UV_MAXHOSTNAMESIZE];
    size_t size = sizeof raw;
    tg_text name = TG_TEXT(self.name), processor = TG_TEXT(self.processor);
    if (uv_os_gethostname(raw, &size) == 0)
        tg_text_add_clean(&name, raw, size);
    tg_cores_read(&self.cores);
    tg_usage_cpu_model(raw, 96);
    tg_text_add_clean(&processor, raw, strlen(raw));
    /* Switching hyperthreads or efficiency cores off gives the CPUs other numbers. */
    tg_text_add(&processor, "%s%d logical CPUs", raw[0] ? ", " : "", tg_cpus_count(&self.cores.online));
    return &self;
}

static bool collect(void *lines, json_t *line, tg_error *error) {
    return json_array_append(lines, line ? line : json_null()) == 0 || tg_fail_no_memory(error);
}

/* The lines of the file's last `most` bytes, with null for each damaged one; NULL if it cannot be read. */
static json_t *read_end(const char *path, size_t most, tg_error *error) {
    tg_file_info info;
    json_t *lines = json_array();
    if (tg_file_describe(path, &info, error) &&
        tg_jsonl_read(path, &(uint64_t){info.size > most ? info.size - most : 0}, INT_MAX, collect, lines,
                      error))
        return lines;
    json_decref(lines);
    return NULL;
}

static bool is_of_this_machine(const json_t *line) {
    return json_object_get(line, "machine") &&
           strcmp(tg_json_member(line, "machine"), tg_host_identify()->name) == 0;
}

json_t *tg_host_file_read(const tg_host_file *file, int *passed_over) {
    char path[TG_PATH_MAX];
    json_t *lines = tg_host_history_path(path, file->name, NULL) ? read_end(path, file->largest, NULL) : NULL;
    json_t *ours = json_array();
    for (size_t at = json_array_size(lines); at-- > 0;) {
        json_t *line = json_array_get(lines, at);
        bool applies = json_integer_value(json_object_get(line, "version")) == TG_HOST_HISTORY_VERSION &&
                       is_of_this_machine(line) &&
                       (!json_object_get(line, "processor") ||
                        strcmp(tg_json_member(line, "processor"), tg_host_identify()->processor) == 0);
        if (applies)
            json_array_append(ours, line);
        else if (passed_over)
            *passed_over += json_is_null(line) || is_of_this_machine(line);
    }
    json_decref(lines);
    return ours;
}

/* Keeps only the whole lines of the file's last `most` bytes. */
static bool rewrite(const char *path, size_t most, bool keeps_this_machine, tg_error *error) {
    json_t *lines = read_end(path, most, error);
    char *buffer = lines ? malloc(2 * most) : NULL; /* a number may be spelled longer than it was */
    bool ok = buffer != NULL;
    tg_text text = ok ? tg_text_over(buffer, 2 * most) : (tg_text){0};
    for (size_t at = 0, size; ok && at < json_array_size(lines); at++) {
        const json_t *line = json_array_get(lines, at);
        if (json_is_null(line) || (!keeps_this_machine && is_of_this_machine(line)))
            continue;
        char *bytes = tg_json_line(line, 0, &size);
        if ((ok = bytes != NULL))
            tg_text_add_bytes(&text, bytes, size);
        free(bytes);
    }
    ok = lines && (ok ? tg_durable_write(path, buffer, text.length, error) : tg_fail_no_memory(error));
    json_decref(lines);
    free(buffer);
    return ok;
}

/* Without it a line that is added during a cut can be lost, which is better than no history on a file system
 * that has no locks, or a restart that waits for a stopped supervisor. */
static tg_file take_lock(void) {
    char path[TG_PATH_MAX];
    tg_file lock = TG_NO_FILE;
    if (tg_host_history_path(path, "lock", NULL))
        tg_lock_await(&lock, path, longest_lock_wait, NULL);
    return lock;
}

bool tg_host_file_add(const tg_host_file *file, json_t *fields, tg_error *error) {
    const tg_host_identity *self = tg_host_identify();
    json_t *json = json_pack("{s:i, s:s, s:s}", "version", TG_HOST_HISTORY_VERSION, "machine", self->name,
                             "processor", self->processor);
    char path[TG_PATH_MAX] = "", folder[TG_PATH_MAX];
    size_t size;
    char *line = json_object_update_new(json, fields) == 0 ? tg_json_line(json, 0, &size) : NULL;
    json_decref(json);
    if (!line)
        return tg_fail_no_memory(error);
    bool ok = tg_host_history_path(path, file->name, error);
    tg_path_parent(folder, path);
    ok = ok && tg_owner_ensure_folder(folder, error);
    tg_file lock = ok ? take_lock() : TG_NO_FILE;
    tg_file_info info;
    ok = ok && tg_jsonl_append(path, line, size, file->precious, error); /* a restart waits for the others */
    if (!file->precious && tg_file_describe(path, &info, NULL) && info.size > file->largest)
        rewrite(path, file->largest / 2, true, NULL);
    tg_file_close(&lock);
    free(line);
    return ok;
}

bool tg_host_file_forget(const tg_host_file *file, tg_error *error) {
    char path[TG_PATH_MAX];
    if (!tg_host_history_path(path, file->name, error))
        return false;
    if (!tg_file_exists(path))
        return true;
    tg_file lock = take_lock();
    bool ok = rewrite(path, file->largest, false, error);
    tg_file_close(&lock);
    return ok;
}
