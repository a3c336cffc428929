#include "disk/content.h"

#include <string.h>

#include "base/text.h"
#include "disk/durable.h"

enum { BLOCK = 32768 };

bool tg_content_is_text(const char *path) {
    char start[4096];
    size_t got;
    bool is_text = tg_file_read_part(path, 0, start, sizeof start, &got, NULL);
    for (size_t at = 0; is_text && at < got; at++)
        is_text = (unsigned char)start[at] >= ' ' || (start[at] && strchr("\a\b\t\n\f\r\x1b", start[at]));
    return is_text;
}

bool tg_content_is_a_report(const char *path) {
    static const char *const endings[] = {".json", ".txt", ".csv", ".yaml", ".yml", ".log", ".html",
                                          ".png",  ".jpg", ".svg", ".pdf",  ".wav", ".tmp"};
    for (size_t at = 0; at < TG_COUNT(endings); at++)
        if (tg_text_ends_with(path, endings[at]))
            return true;
    return false;
}

bool tg_content_is_packed(const char *path) {
    static const char *const signatures[] = {"\x1f\x8b\x08", "PK\x03",       "BZh",
                                             "\xfd\x37z",    "\x28\xb5\x2f", "PAR"};
    char start[3] = "";
    size_t got;
    tg_file_read_part(path, 0, start, sizeof start, &got, NULL);
    for (size_t at = 0; at < TG_COUNT(signatures); at++)
        if (memcmp(start, signatures[at], sizeof start) == 0)
            return start[1] != 'A' || !tg_content_is_text(path);
    return false;
}

uint64_t tg_content_common_length(const char *one, const char *other) {
    char first[BLOCK], second[BLOCK];
    tg_file files[] = {TG_NO_FILE, TG_NO_FILE};
    uint64_t length = 0;
    bool ok = tg_file_open(&files[0], one, TG_OPEN_READ, NULL) &&
              tg_file_open(&files[1], other, TG_OPEN_READ, NULL);
    for (size_t got, same = BLOCK; ok && same == BLOCK; length += same) {
        ok = tg_file_read_at(files[0], length, first, BLOCK, &got, NULL) &&
             tg_file_read_at(files[1], length, second, got, &got, NULL);
        same = ok && memcmp(first, second, got) == 0 ? got : 0;
        while (ok && same < got && first[same] == second[same])
            same++;
    }
    tg_file_close(&files[0]);
    tg_file_close(&files[1]);
    return length;
}

bool tg_content_copy_range(const char *from, uint64_t offset, uint64_t length, tg_file to, uint64_t at,
                           tg_error *error) {
    char block[BLOCK];
    tg_file source = TG_NO_FILE;
    bool ok = !length || tg_file_open(&source, from, TG_OPEN_READ, error);
    size_t got = 1;
    for (uint64_t done = 0; ok && got && done < length; done += got)
        ok = tg_file_read_at(source, offset + done, block, length - done < BLOCK ? length - done : BLOCK,
                             &got, error) &&
             tg_file_write_at(to, at + done, block, got, error);
    tg_file_close(&source);
    return ok;
}

bool tg_content_place(const char *source, const char *path, bool may_link, tg_error *error) {
    char folder[TG_PATH_MAX];
    tg_durable write;
    tg_path_parent(folder, path);
    if (!tg_folder_ensure(folder, error) || !tg_durable_begin(&write, path, error))
        return false;
    tg_file empty = TG_NO_FILE;
    bool ok = may_link && tg_file_link(source, write.staged, NULL);
    if (!ok) {
        ok = source ? tg_file_copy(source, write.staged, error) && tg_durable_flush(&write, error)
                    : tg_file_open(&empty, write.staged, TG_OPEN_CREATE, error);
        tg_file_close(&empty);
        tg_file_copy_permissions(source ? source : path, write.staged, NULL);
    }
    ok = ok && tg_file_rename(write.staged, write.target, error);
    tg_durable_abandon(&write);
    return ok;
}

bool tg_content_replace_start(const char *path, uint64_t replaced, const char *source, uint64_t length,
                              const char *joint) {
    tg_durable write;
    tg_file staged = TG_NO_FILE;
    if (!tg_durable_begin(&write, path, NULL))
        return false;
    bool ok = tg_file_open(&staged, write.staged, TG_OPEN_CREATE, NULL) &&
              tg_content_copy_range(source, 0, length, staged, 0, NULL) &&
              tg_file_write_at(staged, length, joint, strlen(joint), NULL) &&
              tg_content_copy_range(path, replaced, INT64_MAX, staged, length + strlen(joint), NULL);
    tg_file_close(&staged);
    tg_file_copy_permissions(path, write.staged, NULL);
    ok = ok && tg_durable_commit(&write, NULL);
    tg_durable_abandon(&write);
    return ok;
}

bool tg_content_rewrite(const char *path, uint64_t intact, const char *source, uint64_t length,
                        const char *tail, size_t tail_size, tg_error *error) {
    char folder[TG_PATH_MAX];
    tg_file file = TG_NO_FILE;
    tg_path_parent(folder, path);
    bool ok = tg_folder_ensure(folder, error) && tg_file_open(&file, path, TG_OPEN_UPDATE, error) &&
              tg_content_copy_range(source, intact, length - intact, file, intact, error) &&
              tg_file_write_at(file, length, tail, tail_size, error) &&
              tg_file_truncate(file, length + tail_size, error);
    tg_file_close(&file);
    return ok;
}
