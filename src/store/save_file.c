/* One file of a save: where its content is, and how the store comes to hold it. */
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "formats/checksum.h"
#include "os/attribute.h"
#include "store/room.h"
#include "store/save.h"

bool tg_save_normal_path(char *out, const char *path, tg_error *error) {
    char whole[TG_PATH_MAX], parent[TG_PATH_MAX];
    if (!tg_path_absolute(whole, path, error))
        return false;
    const char *name = tg_path_name(whole);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return tg_path_resolve(out, whole, error);
    tg_path_parent(parent, whole);
    if (!tg_path_resolve(out, parent, NULL))
        tg_text_format(out, TG_PATH_MAX, "%s", parent);
    return tg_path_join(out, out, name, error);
}

bool tg_save_path_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length && strncmp(path, folder, length) == 0 &&
           (!path[length] || path[length] == '/' || path[length] == '\\');
}

bool tg_save_hash_tail(const char *path, uint64_t size, uint64_t *hash) {
    char tail[TG_SAVE_TAIL];
    size_t wanted = size < sizeof tail ? (size_t)size : sizeof tail, got = 0;
    bool ok = tg_file_read_part(path, size - wanted, tail, wanted, &got, NULL);
    *hash = ok ? tg_text_hash(TG_HASH_START, tail, got) : 0;
    return ok;
}

bool tg_saved_file_in_place(const tg_saved_file *file) {
    tg_file_info info;
    if (file->kind == TG_SAVED_BEGUN || !file->path[0] || !tg_file_describe(file->path, &info, NULL) ||
        info.kind != TG_FILE_REGULAR || info.size != file->size)
        return false;
    uint64_t tail;
    if (file->kind == TG_SAVED_PROMISED)
        return tg_save_hash_tail(file->path, file->size, &tail) && tail == file->mark;
    /* FAT, which has no attributes either, numbers a file anew when it moves. */
    return info.modified_ns == file->modified_ns &&
           (info.inode == file->mark || !tg_attribute_is_supported(file->path));
}

tg_content tg_saved_file_content(char *out, const tg_save *save, const tg_saved_file *file) {
    tg_file_info held;
    if (tg_save_path(out, save, file->name) && tg_file_describe(out, &held, NULL)) {
        bool shared = file->kind == TG_SAVED_LINKED && held.inode == file->mark;
        bool changed = held.size != file->size || held.modified_ns != file->modified_ns;
        return shared && changed ? TG_CONTENT_OVERWRITTEN : TG_CONTENT_HELD;
    }
    tg_text_format(out, TG_PATH_MAX, "%s", file->path);
    return tg_saved_file_in_place(file) ? TG_CONTENT_IN_PLACE : TG_CONTENT_GONE;
}

bool tg_saved_file_link(const tg_save *save, tg_saved_file *file, const char *source) {
    char held[TG_PATH_MAX], run_folder[TG_PATH_MAX];
    tg_path_parent(run_folder, save->store);
    if (!tg_room_allows_link(run_folder, file->size) || !tg_save_path(held, save, file->name) ||
        !tg_file_link(source, held, NULL))
        return false;
    file->kind = TG_SAVED_LINKED;
    tg_save_hash_tail(held, file->size, &file->tail);
    return true;
}

void tg_save_carry_checksum(const char *from, const char *to) {
    tg_checksum checksum;
    bool written_since;
    if (tg_checksum_look_up(from, &checksum, &written_since) && !written_since)
        tg_checksum_record(to, &checksum, NULL);
}

bool tg_saved_file_copy(const tg_save *save, const tg_saved_file *file, const char *ready, tg_error *error) {
    char source[TG_PATH_MAX], held[TG_PATH_MAX], after[TG_PATH_MAX], run_folder[TG_PATH_MAX];
    tg_content content = tg_saved_file_content(source, save, file);
    if (content > TG_CONTENT_IN_PLACE || !tg_save_path(held, save, file->name))
        return tg_fail(error, TG_ERROR_BUSY, "%s changed before it was copied", file->path);
    tg_path_parent(run_folder, save->store);
    if (!tg_room_allows(run_folder, file->size))
        return tg_fail(error, TG_ERROR_NO_SPACE, "%s", tg_room_explain(TG_HOLDING_LAST_GOOD));
    tg_durable write;
    tg_file_info before_copy, after_copy, made;
    if (!tg_file_describe(source, &before_copy, error) || !tg_durable_begin(&write, held, error))
        return false;
    bool is_ready = ready && tg_file_describe(ready, &made, NULL) && made.size == before_copy.size;
    bool ok =
        (is_ready && tg_file_rename(ready, write.staged, NULL)) || tg_file_copy(source, write.staged, error);
    /* A file's time moves only at the end of a truncation, so a short copy may be the one sign of it. */
    if (ok && (!tg_file_describe(write.staged, &made, NULL) || made.size != file->size ||
               tg_saved_file_content(after, save, file) > TG_CONTENT_IN_PLACE ||
               !tg_file_describe(source, &after_copy, NULL) || after_copy.inode != before_copy.inode ||
               after_copy.modified_ns != before_copy.modified_ns))
        ok = tg_fail(error, TG_ERROR_BUSY, "%s changed while it was copied", file->path);
    tg_checksum checksum;
    bool written_since, has_checksum = ok && tg_checksum_look_up(source, &checksum, &written_since);
    if (ok)
        tg_file_copy_permissions(source, write.staged, NULL);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    if (ok && has_checksum && !written_since)
        tg_checksum_record(held, &checksum, NULL);
    return ok;
}
