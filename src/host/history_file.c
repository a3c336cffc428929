#include "host/history_file.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "disk/durable.h"
#include "host/history.h"
#include "os/clock.h"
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

/* The last `most` bytes as text, which the caller frees; or NULL. */
static char *read_end(const char *path, size_t most) {
    tg_file_info info;
    size_t got = 0;
    char *text = tg_file_describe(path, &info, NULL) ? malloc(most + 1) : NULL;
    bool ok =
        text && tg_file_read_part(path, info.size > most ? info.size - most : 0, text, most, &got, NULL);
    if (!ok) {
        free(text);
        return NULL;
    }
    text[got] = '\0';
    /* A power cut can leave zeros where a line was. */
    for (char *at = text; (at = memchr(at, '\0', got - (size_t)(at - text)));)
        *at = '\n';
    return text;
}

/* An editor may have put a byte order mark before the first line. */
static json_t *parse(const char *line, size_t length) {
    const char *start = memchr(line, '{', length);
    return start ? json_loadb(start, length - (size_t)(start - line), 0, NULL) : NULL;
}

static bool says(const json_t *line, const char *name, const char *expected) {
    const char *text = json_string_value(json_object_get(line, name));
    return text && strcmp(text, expected) == 0;
}

int tg_host_file_read(const tg_host_file *file, bool (*visit)(void *context, json_t *line), void *context) {
    char path[TG_PATH_MAX];
    char *text = tg_host_history_path(path, file->name, NULL) ? read_end(path, file->largest) : NULL;
    bool wanted = true;
    int passed_over = 0;
    for (char *end = text; end && wanted;) {
        const tg_host_identity *self = tg_host_identify();
        end = strrchr(text, '\n');
        const char *start = end ? end + 1 : text;
        json_t *line = parse(start, strlen(start));
        if (json_integer_value(json_object_get(line, "version")) == TG_HOST_HISTORY_VERSION &&
            says(line, "machine", self->name) &&
            (!json_object_get(line, "processor") || says(line, "processor", self->processor)))
            wanted = visit(context, line);
        else
            passed_over += line ? says(line, "machine", self->name) : start[strspn(start, " \t\r")] != '\0';
        json_decref(line);
        if (end)
            *end = '\0';
    }
    free(text);
    return passed_over;
}

void tg_host_file_text(const json_t *line, const char *name, char *out, size_t size) {
    const char *text = json_string_value(json_object_get(line, name));
    tg_text clean = tg_text_over(out, size);
    if (text)
        tg_text_add_clean(&clean, text, strlen(text));
}

/* Without it a line that is added during a cut can be lost, which is better than no history on a file system
 * that has no locks, or a restart that waits for a stopped supervisor. */
static tg_file take_lock(void) {
    char path[TG_PATH_MAX];
    tg_file lock = TG_NO_FILE;
    tg_error error;
    double deadline = tg_clock_now() + longest_lock_wait;
    if (tg_host_history_path(path, "lock", NULL))
        while (!tg_lock_take(&lock, path, &error) && error.kind == TG_ERROR_BUSY && tg_clock_now() < deadline)
            tg_clock_sleep(0.002);
    return lock;
}

static void cut(const char *path, size_t largest) {
    tg_file_info info;
    char *text =
        tg_file_describe(path, &info, NULL) && info.size > largest ? read_end(path, largest / 2) : NULL;
    const char *end_of_line = text ? strchr(text, '\n') : NULL;
    if (end_of_line)
        tg_durable_write(path, end_of_line + 1, strlen(end_of_line + 1), NULL);
    free(text);
}

static bool append(const char *path, const char *line, bool flush, tg_error *error) {
    char *last = read_end(path, 1);
    bool is_torn = last && last[0] && last[0] != '\n';
    free(last);
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, path, TG_OPEN_APPEND, error) &&
              (!is_torn || tg_file_write(file, "\n", 1, error)) &&
              tg_file_write(file, line, strlen(line), error) && (!flush || tg_file_sync(file, error));
    tg_file_close(&file);
    return ok;
}

bool tg_host_file_add(const tg_host_file *file, json_t *fields, tg_error *error) {
    const tg_host_identity *self = tg_host_identify();
    json_t *json = json_pack("{s:i, s:s, s:s}", "version", TG_HOST_HISTORY_VERSION, "machine", self->name,
                             "processor", self->processor);
    char path[TG_PATH_MAX], folder[TG_PATH_MAX], line[32768];
    size_t size = json_object_update(json, fields) == 0
                      ? json_dumpb(json, line, sizeof line - 2, JSON_COMPACT | JSON_REAL_PRECISION(13))
                      : 0;
    json_decref(json);
    json_decref(fields);
    if (size == 0 || size > sizeof line - 2)
        return tg_fail_no_memory(error);
    line[size] = '\n';
    line[size + 1] = '\0';
    if (!tg_host_history_path(path, file->name, error))
        return false;
    tg_path_parent(folder, path);
    if (!tg_owner_ensure_folder(folder, error))
        return false;
    tg_owner_ensure_file(path);
    tg_file lock = take_lock();
    bool ok = append(path, line, file->precious, error); /* a restart waits for the others */
    if (!file->precious)
        cut(path, file->largest);
    tg_file_close(&lock);
    return ok;
}

bool tg_host_file_forget(const tg_host_file *file, tg_error *error) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_host_history_path(path, file->name, error))
        return false;
    if (!tg_file_describe(path, &info, NULL))
        return true;
    tg_file lock = take_lock();
    char *text = read_end(path, file->largest);
    size_t kept = 0;
    for (const char *at = text; at && *at;) {
        size_t length = strcspn(at, "\n");
        length += at[length] == '\n';
        json_t *line = parse(at, length);
        if (!says(line, "machine", tg_host_identify()->name)) {
            memmove(text + kept, at, length);
            kept += length;
        }
        json_decref(line);
        at += length;
    }
    bool ok = text ? tg_durable_write(path, text, kept, error)
                   : tg_fail(error, TG_ERROR_OTHER, "cannot read %s", path);
    free(text);
    tg_file_close(&lock);
    return ok;
}
