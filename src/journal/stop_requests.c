#include "journal/stop_requests.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "disk/jsonl.h"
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
    /* The first newline is part of what marks the file as ours (disk/ours.c). */
    TG_FORMAT(line, "\n{\"version\":%d,\"time\":%.0f,\"kill\":%s}\n", VERSION, tg_clock_wall(),
              request == TG_STOP_KILL ? "true" : "false");
    return tg_path_join(name, path, TG_STOP_REQUESTS, error) && tg_file_describe(name, &info, error) &&
           ((info.kind == TG_FILE_REGULAR && !info.is_link) ||
            tg_fail(error, TG_ERROR_OTHER, "%s is not a plain file", name)) &&
           (tg_ours_is_entry(&(tg_ours_folder){.path = path, .place = TG_IN_RUN}, TG_STOP_REQUESTS) ||
            tg_fail(error, TG_ERROR_EXISTS,
                    "%s is the job's own file, so stop the run with Ctrl-C or SIGTERM", name)) &&
           tg_jsonl_append(name, line, strlen(line), false, error);
}

static bool take_request(void *context, json_t *line, tg_error *error) {
    (void)error;
    tg_stop_request *strongest = context;
    if (json_is_integer(json_object_get(line, "version")) && *strongest != TG_STOP_KILL)
        *strongest = json_is_true(json_object_get(line, "kill")) ? TG_STOP_KILL : TG_STOP_CLEANLY;
    return true;
}

tg_stop_request tg_stop_requests_read(const char *path, uint64_t *offset) {
    char name[TG_PATH_MAX];
    tg_stop_request strongest = TG_STOP_NONE;
    /* A request in any version of the format is heeded. */
    if (tg_path_join(name, path, TG_STOP_REQUESTS, NULL))
        tg_jsonl_read(name, offset, INT_MAX, take_request, &strongest, NULL);
    return strongest;
}
