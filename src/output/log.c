#include "output/log.h"

#include "base/text.h"
#include "disk/durable.h"
#include "os/owner.h"

enum { LEAST_CAP = 8192, MARK_SIZE = 80 };

bool tg_log_open(tg_log *log, const char *path, uint64_t cap, tg_error *error) {
    *log = (tg_log){.cap = cap > LEAST_CAP ? cap : LEAST_CAP};
    TG_FORMAT(log->path, "%s", path);
    tg_owner_ensure_file(path);
    return tg_file_open(&log->file, path, TG_OPEN_CREATE, error);
}

/* Keeps the first and the last eighth of the cap. Moving so little makes a flood cost one write and
 * a sixth. */
static void drop_middle(tg_log *log) {
    uint64_t head = log->cap / 8, to = head + MARK_SIZE, from = log->size - log->cap / 8;
    log->dropped += from - (log->dropped ? to : head);
    char buffer[32768];
    size_t got;
    while (from < log->size && tg_file_read_at(log->file, from, buffer, sizeof buffer, &got, NULL) && got &&
           tg_file_write_at(log->file, to, buffer, got, NULL)) {
        from += got;
        to += got;
    }
    char words[MARK_SIZE];
    TG_FORMAT(words, "[trainguard left out %s bytes here]", tg_text_count((int64_t)log->dropped).text);
    TG_FORMAT(buffer, "\n%-*s\n", MARK_SIZE - 2, words);
    tg_file_write_at(log->file, head, buffer, MARK_SIZE, NULL);
    tg_file_truncate(log->file, log->size = to, NULL);
}

void tg_log_write(tg_log *log, const char *bytes, size_t size) {
    for (size_t piece; log->file != TG_NO_FILE && size; bytes += piece, size -= piece) {
        if (log->size == log->cap)
            drop_middle(log);
        piece = size < log->cap - log->size ? size : (size_t)(log->cap - log->size);
        if (tg_file_write_at(log->file, log->size, bytes, piece, NULL))
            log->size += piece;
    }
}

void tg_log_close(tg_log *log) {
    char folder[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    tg_path_parent(folder, log->path);
    if (log->file != TG_NO_FILE && !tg_file_describe(log->path, &info, &failure) &&
        failure.kind == TG_ERROR_NOT_FOUND && tg_owner_ensure_folder(folder, NULL))
        tg_durable_rescue(&log->file, log->path, NULL);
    tg_file_close(&log->file);
}
