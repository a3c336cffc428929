#include "journal/machine.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/durable.h"
#include "base/text.h"
#include "os/file.h"
#include "os/places.h"

/* A file that has grown past this is cut to the newer half. */
enum { LARGEST = 64 << 10 };

static bool find_file(char *path) {
    size_t size = TG_PATH_MAX;
    bool moved = uv_os_getenv("TRAINGUARD_STATE", path, &size) == 0 && path[0];
    return (moved || (tg_places_state(path) && tg_path_join(path, path, "trainguard", NULL))) &&
           tg_path_join(path, path, "failures.jsonl", NULL);
}

/* A cluster's machines share their home folders. */
static void name_machine(char name[UV_MAXHOSTNAMESIZE]) {
    size_t size = UV_MAXHOSTNAMESIZE;
    if (uv_os_gethostname(name, &size) != 0)
        name[0] = '\0';
}

/* The last `most` bytes as text, which the caller frees; or NULL. */
static char *read_end(const char *path, size_t most) {
    tg_file file = TG_NO_FILE;
    tg_file_info info;
    size_t got = 0;
    char *text = tg_file_describe(path, &info, NULL) ? malloc(most + 1) : NULL;
    if (!text)
        return NULL;
    if (tg_file_open(&file, path, TG_OPEN_READ, NULL))
        tg_file_read_at(file, info.size > most ? info.size - most : 0, text, most, &got, NULL);
    tg_file_close(&file);
    text[got] = '\0';
    /* A power cut can leave zeros where a line was. */
    for (char *at = text; (at = memchr(at, '\0', got - (size_t)(at - text)));)
        *at = '\n';
    return text;
}

static bool parse(const char *line, const char *this_machine, tg_past_failure *failure) {
    json_t *json = json_loads(line, 0, NULL);
    const char *machine, *cause, *site, *place, *text;
    int version;
    bool ok = json_unpack(json, "{s:i, s:s, s:F, s:s, s:s, s:s, s:s}", "version", &version, "machine",
                          &machine, "time", &failure->time, "cause", &cause, "site", &site, "place", &place,
                          "text", &text) == 0 &&
              version == TG_MACHINE_HISTORY_VERSION && strcmp(machine, this_machine) == 0 &&
              tg_cause_parse(cause, &failure->cause);
    if (ok) {
        failure->at_once = json_is_true(json_object_get(json, "at_once"));
        failure->site = strtoull(site, NULL, 16);
        failure->place = strtoull(place, NULL, 16);
        tg_text clean = TG_TEXT(failure->text);
        tg_text_add_clean(&clean, text, strlen(text));
    }
    json_decref(json);
    return ok;
}

int tg_machine_history_read(tg_past_failure failures[TG_MACHINE_HISTORY_FAILURES]) {
    char path[TG_PATH_MAX], machine[UV_MAXHOSTNAMESIZE];
    char *text = find_file(path) ? read_end(path, LARGEST) : NULL;
    name_machine(machine);
    int count = 0;
    for (char *end = text; end && count < TG_MACHINE_HISTORY_FAILURES;) {
        end = strrchr(text, '\n');
        count += parse(end ? end + 1 : text, machine, &failures[count]);
        if (end)
            *end = '\0';
    }
    free(text);
    return count;
}

static void cut(const char *path) {
    tg_file_info info;
    char *text =
        tg_file_describe(path, &info, NULL) && info.size > LARGEST ? read_end(path, LARGEST / 2) : NULL;
    const char *end_of_line = text ? strchr(text, '\n') : NULL;
    if (end_of_line)
        tg_durable_write(path, end_of_line + 1, strlen(end_of_line + 1), NULL);
    free(text);
}

void tg_machine_history_add(const tg_past_failure *failure) {
    char path[TG_PATH_MAX], folder[TG_PATH_MAX], machine[UV_MAXHOSTNAMESIZE], line[4096];
    if (!find_file(path))
        return;
    tg_figure site, place;
    TG_FORMAT(site.text, "0x%llx", (unsigned long long)failure->site);
    TG_FORMAT(place.text, "0x%llx", (unsigned long long)failure->place);
    name_machine(machine);
    json_t *json = json_pack(
        "{s:i, s:s, s:I, s:s, s:s, s:s, s:s, s:b}", "version", TG_MACHINE_HISTORY_VERSION, "machine", machine,
        "time", (json_int_t)failure->time, "cause", tg_cause_name(failure->cause), "site", site.text, "place",
        place.text, "text", failure->text, "at_once", failure->at_once);
    size_t size = json_dumpb(json, line, sizeof line - 1, JSON_COMPACT);
    json_decref(json);
    tg_path_parent(folder, path);
    tg_file file = TG_NO_FILE;
    if (size == 0 || size >= sizeof line || !tg_folder_ensure(folder, NULL) ||
        !tg_file_open(&file, path, TG_OPEN_APPEND, NULL))
        return;
    line[size] = '\n';
    tg_file_write(file, line, size + 1, NULL); /* unflushed, since the restart waits for it */
    tg_file_close(&file);
    cut(path);
}
