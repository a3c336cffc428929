#include "inputs/reads.h"

#include <stdlib.h>
#include <string.h>

#include "inputs/paths.h"
#include "os/clock.h"

/* A folder from which the job reads so many plain files holds a data set. The other two bound the entries of
 * all texts, and of one. Retired entries count, so that a file which changes at every step is given up. */
enum { MOST_IN_A_FOLDER = 64, MOST_PLAIN = 1024, MOST_TEXTS = 4096, MOST_OF_A_FILE = 128 };

void tg_inputs_on_start(tg_inputs_table *table) {
    TG_INPUTS_EACH (file, table) {
        if (file->written && !file->write_stands && !tg_process_is_alive(file->reader)) {
            file->write_stands = true;
            table->changes++;
        }
    }
}

static _Atomic uint32_t *binaries_beside(tg_inputs_table *table, const char *path) {
    return &table->binaries[tg_inputs_folder_hash(path) % TG_COUNT(table->binaries)];
}

bool tg_inputs_may_count(tg_inputs_table *table, const char *path) {
    uint64_t name = tg_inputs_hash(path), folder = tg_inputs_folder_hash(path), latest = 0;
    int texts = 0, neighbours = 0, own = 0;
    bool is_known = false, is_plain = tg_inputs_language_of(path) == TG_LANGUAGE_PLAIN;
    for (uint32_t at = 0; at < table->file_count && at < TG_INPUTS_FILES; at++) {
        const tg_inputs_file *file = &table->files[at];
        is_known |= file->name == name && !file->retired;
        own += file->name == name;
        texts += file->kind == TG_INPUTS_TEXT;
        neighbours += file->is_plain && file->folder == folder && file->name != latest;
        latest = file->name;
    }
    bool is_data = own >= MOST_OF_A_FILE || (is_plain && !is_known && neighbours >= MOST_IN_A_FOLDER);
    if (is_data && (is_known || neighbours)) {
        TG_INPUTS_EACH (file, table) {
            if (is_known ? file->name == name && file->reread : file->is_plain && file->folder == folder) {
                file->retired = true;
                table->changes++;
            }
        }
    }
    is_data |= is_plain && *binaries_beside(table, path) >= MOST_IN_A_FOLDER;
    return is_known || (!is_data && texts < (is_plain ? MOST_PLAIN : MOST_TEXTS));
}

static bool is_modified_since(const tg_file_info *info, double time) {
    double modified = (double)info->modified_ns / 1e9;
    return modified >= time && modified < tg_clock_wall() + 60; /* a date in the future says nothing */
}

static bool is_supplied(const tg_inputs_table *table, const tg_inputs_file *file, const tg_file_info *now) {
    return table->supplies && file->attempt < table->attempt && !file->written &&
           tg_inputs_kept(table, file) && !(file->revised && is_modified_since(now, table->attempt_started));
}

/* A plain file or a binary that came to be during the run is taken for the job's own work, however it was
 * written. Code and settings are not, unless we saw them written: the user may have edited what the job reads
 * late. */
static bool may_be_new_input(const tg_inputs_table *table, const tg_inputs_reading *reading, uint64_t real) {
    tg_file_info info;
    if (reading->is_peek || tg_inputs_was_written(table, real) ||
        !tg_file_describe(reading->path, &info, NULL))
        return false;
    tg_inputs_language language = tg_inputs_language_of(reading->path);
    return reading->kind == TG_INPUTS_CODE || language == TG_LANGUAGE_PYTHON ||
           language == TG_LANGUAGE_SETTINGS || !is_modified_since(&info, table->run_started);
}

/* We count the files that turn out to be no text, so as not to read a whole data set twice. */
static bool is_text(tg_inputs_table *table, const char *path, const tg_inputs_content *content) {
    bool has_nul = content->bytes && strlen(content->bytes) < content->info.size;
    *binaries_beside(table, path) += has_nul;
    return content->bytes && !has_nul;
}

static tg_inputs_file *find_site(tg_inputs_table *table, tg_inputs_file *first, uint64_t site) {
    for (tg_inputs_file *file = first; file; file = tg_inputs_next(table, file))
        if (file->name == first->name && file->kind == first->kind && file->site == site)
            return file;
    return NULL;
}

static void record(tg_inputs_table *table, const tg_inputs_reading *reading, uint64_t real,
                   const tg_inputs_content *content) {
    tg_inputs_file model = {.kind = (int32_t)reading->kind,
                            .real = real,
                            .site = reading->site,
                            .attempt = table->attempt,
                            .time = tg_clock_wall(),
                            .revised = is_modified_since(&content->info, table->attempt_started),
                            .reread = reading->is_again};
    tg_process_identify(tg_process_id(), &model.reader);
    tg_inputs_add(table, &model, reading->path, content);
}

const tg_inputs_file *tg_inputs_on_read(tg_inputs_table *table, const tg_inputs_reading *reading) {
    uint64_t name = tg_inputs_hash(reading->path), real = tg_inputs_real_hash(reading->path);
    tg_inputs_file *first = tg_inputs_find(table, reading->kind, name, real);
    if (first ? first->written != 0 : !may_be_new_input(table, reading, real))
        return NULL;
    tg_inputs_file *here = first ? find_site(table, first, reading->site) : NULL,
                   *known = here ? here : first;
    if (here && reading->is_again && !here->reread) {
        here->reread = true;
        table->changes++;
    }

    tg_inputs_content content;
    bool exists = tg_inputs_read(&content, reading->path, reading->kind);
    bool is_same = exists && known && tg_inputs_is_same(known, &content);
    bool supplied = known && !is_same && !reading->is_again && (exists || reading->kind == TG_INPUTS_CODE) &&
                    is_supplied(table, known, &content.info);
    if (exists && !supplied && !reading->is_peek) {
        /* The next stage of a sweep takes the file as it finds it, and so does the stage's restart. */
        bool is_free = here && (reading->is_again || here->reader.pid == tg_process_id() ||
                                !tg_process_is_alive(here->reader));
        if (here ? is_free && !is_same
                 : reading->kind != TG_INPUTS_TEXT || is_text(table, reading->path, &content))
            record(table, reading, real, &content);
        else if (is_free && !reading->is_again)
            tg_process_identify(tg_process_id(), &here->reader);
    }
    free(content.bytes);
    return supplied ? known : NULL;
}

/* Code stays an input, whoever writes over it. */
static void mark_written(tg_inputs_table *table, tg_inputs_file *file) {
    if (!file->written && (file->kind == TG_INPUTS_TEXT || file->kind == TG_INPUTS_MENTIONED)) {
        file->written = tg_clock_wall();
        table->changes++;
    }
}

void tg_inputs_on_write(tg_inputs_table *table, const char *path) {
    uint64_t name = tg_inputs_hash(path), real = tg_inputs_real_hash(path);
    tg_inputs_note_write(table, real);
    TG_INPUTS_EACH (file, table)
        if (file->name == name || file->real == real)
            mark_written(table, file);
}

void tg_inputs_on_write_folder(tg_inputs_table *table, const char *path) {
    TG_INPUTS_EACH (file, table) {
        const char *its_path = tg_inputs_path(table, file);
        if (tg_inputs_shown(its_path, path) != its_path)
            mark_written(table, file);
    }
}

void tg_inputs_on_rename(tg_inputs_table *table, const char *from, const char *to) {
    tg_file_info info;
    if (!tg_file_describe(from, &info, NULL))
        return;
    if (info.kind == TG_FILE_FOLDER) {
        tg_inputs_on_write_folder(table, from);
        tg_inputs_on_write_folder(table, to);
        return;
    }
    /* A file from before the run is not the job's work under its new name either. */
    bool is_jobs = is_modified_since(&info, table->run_started) ||
                   tg_inputs_was_written(table, tg_inputs_real_hash(from));
    if (is_jobs && tg_inputs_language_of(to) != TG_LANGUAGE_OTHER)
        tg_inputs_on_write(table, to);
    if (tg_inputs_language_of(from) != TG_LANGUAGE_OTHER)
        tg_inputs_on_write(table, from);
}
