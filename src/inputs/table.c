#include "inputs/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "inputs/paths.h"

enum { LARGEST_TEXT = 1 << 20, LARGEST_OTHER = 16 << 20, MOST_PROBES = 32 };

static uint32_t file_count(const tg_inputs_table *table) {
    uint32_t count = table->file_count;
    return count < TG_INPUTS_FILES ? count : TG_INPUTS_FILES;
}

tg_inputs_file *tg_inputs_next(tg_inputs_table *table, const tg_inputs_file *after) {
    for (size_t at = after ? (size_t)(after - table->files) + 1 : 0; at < file_count(table); at++)
        if (table->files[at].ready && !table->files[at].retired)
            return &table->files[at];
    return NULL;
}

/* The job can scribble on the table, so offsets are checked. */
const char *tg_inputs_path(const tg_inputs_table *table, const tg_inputs_file *file) {
    uint32_t at = file->path;
    return at < TG_INPUTS_BYTES && memchr(table->bytes + at, '\0', TG_INPUTS_BYTES - at) ? table->bytes + at
                                                                                         : "";
}

const char *tg_inputs_kept(const tg_inputs_table *table, const tg_inputs_file *file) {
    uint32_t at = file->content;
    return at && at < TG_INPUTS_BYTES && file->size < TG_INPUTS_BYTES - at ? table->bytes + at : NULL;
}

uint64_t tg_inputs_hash(const char *path) {
    return tg_text_hash(TG_HASH_START, path, strlen(path));
}

uint64_t tg_inputs_real_hash(const char *path) {
    char real[TG_PATH_MAX];
    return tg_inputs_hash(tg_path_resolve(real, path, NULL) ? real : path);
}

uint64_t tg_inputs_folder_hash(const char *path) {
    return tg_text_hash(TG_HASH_START, path, (size_t)(tg_path_name(path) - path));
}

tg_inputs_file *tg_inputs_find(tg_inputs_table *table, tg_inputs_kind kind, uint64_t name, uint64_t real) {
    tg_inputs_file *by_another_name = NULL;
    TG_INPUTS_EACH (file, table) {
        if (file->kind == (int32_t)kind && file->name == name)
            return file;
        if (file->kind == (int32_t)kind && file->real == real && !by_another_name)
            by_another_name = file;
    }
    return by_another_name;
}

bool tg_inputs_keeps(const tg_inputs_file *file) {
    return file->kind != TG_INPUTS_PACKAGE && file->kind != TG_INPUTS_BINARY;
}

bool tg_inputs_read(tg_inputs_content *content, const char *path, tg_inputs_kind kind) {
    *content = (tg_inputs_content){0};
    if (!tg_file_describe(path, &content->info, NULL) || content->info.kind != TG_FILE_REGULAR)
        return false;
    size_t size = (size_t)content->info.size;
    if (kind == TG_INPUTS_PACKAGE || size > (kind == TG_INPUTS_TEXT ? LARGEST_TEXT : LARGEST_OTHER))
        return true;
    if (!(content->bytes = malloc(size + 1)) ||
        !tg_file_read_part(path, 0, content->bytes, size, &size, NULL)) {
        free(content->bytes);
        content->bytes = NULL;
        return false;
    }
    content->bytes[size] = '\0';
    content->info.size = size;
    content->digest = tg_text_hash(TG_HASH_START, content->bytes, size);
    return true;
}

bool tg_inputs_is_same(const tg_inputs_file *file, const tg_inputs_content *content) {
    return file->digest ? file->digest == content->digest : file->modified_ns == content->info.modified_ns;
}

tg_inputs_state tg_inputs_compare(const tg_inputs_table *table, const tg_inputs_file *file) {
    tg_inputs_content content;
    if (!tg_inputs_read(&content, tg_inputs_path(table, file), (tg_inputs_kind)file->kind))
        return TG_INPUTS_MISSING;
    free(content.bytes);
    return tg_inputs_is_same(file, &content) ? TG_INPUTS_SAME : TG_INPUTS_EDITED;
}

/* Returns where the bytes are, with a NUL after them; or 0 when they would pass `limit`. */
static uint32_t put(tg_inputs_table *table, const char *bytes, size_t size, size_t limit) {
    uint32_t used = table->bytes_used;
    do {
        if (used + size + 2 > limit)
            return 0;
    } while (!atomic_compare_exchange_weak(&table->bytes_used, &used, used + (uint32_t)size + 1));
    memcpy(table->bytes + used + 1, bytes, size);
    table->bytes[used + 1 + size] = '\0';
    return used + 1;
}

static uint32_t keep(tg_inputs_table *table, const tg_inputs_content *content) {
    TG_INPUTS_EACH (other, table)
        if (other->content && other->digest == content->digest && other->size == content->info.size)
            return other->content;
    return put(table, content->bytes, (size_t)content->info.size, TG_INPUTS_BYTES - TG_INPUTS_PATH_BYTES);
}

tg_inputs_file *tg_inputs_add(tg_inputs_table *table, const tg_inputs_file *model, const char *path,
                              const tg_inputs_content *content) {
    uint32_t path_at =
        table->file_count < TG_INPUTS_FILES ? put(table, path, strlen(path), TG_INPUTS_BYTES) : 0;
    uint32_t at = path_at ? table->file_count++ : TG_INPUTS_FILES;
    if (at >= TG_INPUTS_FILES)
        return NULL;
    tg_inputs_file *file = &table->files[at];
    *file = (tg_inputs_file){.kind = model->kind,
                             .path = path_at,
                             .name = tg_inputs_hash(path),
                             .real = model->real,
                             .folder = tg_inputs_folder_hash(path),
                             .site = model->site,
                             .size = content->info.size,
                             .digest = content->digest,
                             .modified_ns = content->info.modified_ns,
                             .attempt = model->attempt,
                             .time = model->time,
                             .reader = model->reader,
                             .revised = model->revised,
                             .reread = model->reread,
                             .written = model->written,
                             .write_stands = model->write_stands};
    file->is_plain = file->kind == TG_INPUTS_TEXT && tg_inputs_language_of(path) == TG_LANGUAGE_PLAIN;
    if (content->bytes && tg_inputs_keeps(file))
        file->content = keep(table, content);
    file->ready = true;
    TG_INPUTS_EACH (other, table)
        if (other < file && other->name == file->name && other->kind == file->kind &&
            other->site == file->site)
            other->retired = true;
    table->changes++;
    return file;
}

void tg_inputs_note_write(tg_inputs_table *table, uint64_t real) {
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&table->writes[(real + probe) % TG_INPUTS_WRITES], &found, real) ||
            found == real)
            return;
    }
}

bool tg_inputs_was_written(const tg_inputs_table *table, uint64_t real) {
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++)
        if (table->writes[(real + probe) % TG_INPUTS_WRITES] == real)
            return true;
    return false;
}
