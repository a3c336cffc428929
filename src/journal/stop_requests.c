#include "journal/stop_requests.h"

#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/owner.h"

enum { VERSION = 1, BLOCK = 4096 };

void tg_stop_requests_open(const char *path) {
    char name[TG_PATH_MAX];
    tg_file file = TG_NO_FILE;
    if (!tg_path_join(name, path, TG_STOP_REQUESTS, NULL))
        return;
    tg_owner_ensure_file(name);
    if (tg_file_open(&file, name, TG_OPEN_APPEND, NULL))
        tg_file_reserve(file, BLOCK); /* a full disk is a good reason to stop */
    tg_file_close(&file);
}

bool tg_stop_requests_add(const char *path, tg_stop_request request, tg_error *error) {
    char name[TG_PATH_MAX], line[100];
    tg_file_info info;
    tg_file file = TG_NO_FILE;
    /* The first newline ends whatever a torn write has left. */
    TG_FORMAT(line, "\n{\"version\":%d,\"time\":%.0f,\"kill\":%s}\n", VERSION, tg_clock_wall(),
              request == TG_STOP_KILL ? "true" : "false");
    bool ok = tg_path_join(name, path, TG_STOP_REQUESTS, error) && tg_file_describe(name, &info, error) &&
              ((info.kind == TG_FILE_REGULAR && !info.is_link) ||
               tg_fail(error, TG_ERROR_OTHER, "%s is not a plain file", name)) &&
              (tg_ours_is_entry(&(tg_ours_folder){.path = path, .place = TG_IN_RUN}, TG_STOP_REQUESTS) ||
               tg_fail(error, TG_ERROR_EXISTS,
                       "%s is the job's own file, so stop the run with Ctrl-C or SIGTERM", name)) &&
              tg_file_open(&file, name, TG_OPEN_APPEND, error) &&
              (tg_file_write(file, line, strlen(line), error) || tg_error_context(error, "%s", name));
    tg_file_close(&file);
    return ok;
}

static tg_stop_request read_line(const char *line, size_t size) {
    json_t *json = json_loadb(line, size, 0, NULL);
    tg_stop_request request = !json_is_integer(json_object_get(json, "version")) ? TG_STOP_NONE
                              : json_is_true(json_object_get(json, "kill"))      ? TG_STOP_KILL
                                                                                 : TG_STOP_CLEANLY;
    json_decref(json);
    return request;
}

tg_stop_request tg_stop_requests_read(const char *path, uint64_t *offset) {
    char name[TG_PATH_MAX], block[BLOCK];
    tg_stop_request strongest = TG_STOP_NONE;
    for (size_t got = BLOCK; got == BLOCK && tg_path_join(name, path, TG_STOP_REQUESTS, NULL) &&
                             tg_file_read_part(name, *offset, block, BLOCK, &got, NULL);) {
        const char *line = block;
        for (const char *end; (end = memchr(line, '\n', (size_t)(block + got - line))); line = end + 1) {
            tg_stop_request request = read_line(line, (size_t)(end - line));
            strongest = request > strongest ? request : strongest;
        }
        *offset += line == block && got == BLOCK ? BLOCK : (uint64_t)(line - block);
    }
    return strongest;
}
