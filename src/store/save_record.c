/* A save in memory, and its record on the disk: lines of "key value", between a line with the version and one
 * with a checksum. */
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/save.h"

#define FIRST_LINE "trainguard save 1\n"
/* Of one rank's part, which a release that knows only version 1 would take for the whole. */
#define FIRST_LINE_OF_PART "trainguard save 2\n"

static const char *const kinds[] = {"linked", "written", "promised", "begun"};

static bool set_text(char **field, const char *text) {
    char *copy = strlen(text) < TG_PATH_MAX ? strdup(text) : NULL;
    if (!copy)
        return false;
    free(*field);
    *field = copy;
    return true;
}

bool tg_save_set_checkpoint(tg_save *save, const char *path) {
    return set_text(&save->checkpoint, path);
}

bool tg_saved_file_set_path(tg_saved_file *file, const char *path) {
    return set_text(&file->path, path);
}

tg_saved_file *tg_save_add(tg_save *save, const char *path, tg_saved_kind kind, const tg_file_info *info) {
    tg_saved_file *files =
        save->count < TG_SAVE_FILES ? realloc(save->files, (save->count + 1) * sizeof *files) : NULL;
    if (!files)
        return NULL;
    save->files = files;
    tg_saved_file *file = &files[save->count];
    *file = (tg_saved_file){.kind = kind};
    if (!set_text(&file->path, path))
        return NULL;
    if (info) {
        file->size = info->size;
        file->modified_ns = info->modified_ns;
        file->mark = info->inode;
    }
    /* The name ends as the job's does, for whoever looks into the store by hand. */
    const char *name = tg_path_name(path);
    while (strlen(name) > 100 || ((unsigned char)*name & 0xC0) == 0x80)
        name++;
    TG_FORMAT(file->name, "%zu-%s", save->count++, name);
    for (char *odd; (odd = strchr(file->name, '\\'));)
        *odd = '_';
    return file;
}

/* A path may hold any byte but NUL. */
static void add_line(tg_text *text, const char *key, const char *value) {
    tg_text_add(text, "%s ", key);
    for (; *value; value++)
        if (*value == '%' || *value == '\n')
            tg_text_add(text, "%%%02X", *value);
        else
            tg_text_add_bytes(text, value, 1);
    tg_text_add(text, "\n");
}

static void unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++, to++) {
        bool newline = strncmp(from, "%0A", 3) == 0, percent = strncmp(from, "%25", 3) == 0;
        *to = (char)(newline ? '\n' : *from);
        from += newline || percent ? 2 : 0;
    }
    *to = '\0';
}

char *tg_save_format(const tg_save *save) {
    size_t capacity = 1024 + (save->checkpoint ? 3 * strlen(save->checkpoint) : 0);
    for (size_t at = 0; at < save->count; at++)
        capacity += 600 + 3 * strlen(save->files[at].path);
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    tg_text text = tg_text_over(buffer, capacity);
    tg_text_add(&text, "%s", save->ranks > 1 && save->label[0] ? FIRST_LINE_OF_PART : FIRST_LINE);
    tg_text_add(&text, "attempt %d\nstep %lld\ntime %lld\npid %lld\n", (int)save->attempt,
                (long long)save->step, (long long)save->time_ns, (long long)save->pid);
    tg_text_add(&text, "early %d\nfound %d\ncan-load %d\n", save->early, save->found, save->can_load);
    if (save->ranks > 1)
        tg_text_add(&text, "rank %d\nranks %d\n", (int)save->rank, (int)save->ranks);
    if (save->snapshot)
        tg_text_add(&text, "snapshot 1\n");
    if (save->weights)
        tg_text_add(&text, "nan-weights %d\n", save->weights == TG_WEIGHTS_NAN);
    if (save->label[0])
        add_line(&text, "label", save->label);
    if (save->checkpoint)
        add_line(&text, "checkpoint", save->checkpoint);
    for (const tg_saved_file *file = save->files; file != save->files + save->count; file++) {
        add_line(&text, "file", file->path);
        add_line(&text, "name", file->name);
        tg_text_add(&text, "kind %s\nsize %lld\nmodified %lld\nmark %llx\n", kinds[file->kind],
                    (long long)file->size, (long long)file->modified_ns, (unsigned long long)file->mark);
        if (file->tail)
            tg_text_add(&text, "tail %llx\n", (unsigned long long)file->tail);
    }
    tg_text_add(&text, "end %08x\n", (unsigned)libdeflate_crc32(0, buffer, text.length));
    return buffer;
}

static bool parse_file_line(tg_saved_file *file, const char *key, const char *value) {
    if (strcmp(key, "name") == 0)
        return value[0] && value[0] != '.' && !strpbrk(value, "/\\") && TG_FORMAT(file->name, "%s", value);
    if (strcmp(key, "kind") == 0) {
        size_t kind = 0;
        while (kind < TG_COUNT(kinds) && strcmp(value, kinds[kind]) != 0)
            kind++;
        file->kind = (tg_saved_kind)kind;
        return kind < TG_COUNT(kinds);
    }
    if (strcmp(key, "size") == 0)
        file->size = strtoull(value, NULL, 10);
    else if (strcmp(key, "modified") == 0)
        file->modified_ns = strtoll(value, NULL, 10);
    else if (strcmp(key, "mark") == 0)
        file->mark = strtoull(value, NULL, 16);
    else if (strcmp(key, "tail") == 0)
        file->tail = strtoull(value, NULL, 16);
    return true;
}

/* A key that we do not know is of a later release, and is passed over. */
static bool parse_line(tg_save *save, const char *key, const char *value) {
    long long number = strtoll(value, NULL, 10);
    if (strcmp(key, "file") == 0)
        return tg_save_add(save, value, TG_SAVED_BEGUN, NULL);
    if (save->count)
        return parse_file_line(&save->files[save->count - 1], key, value);
    if (strcmp(key, "label") == 0)
        return TG_FORMAT(save->label, "%s", value);
    if (strcmp(key, "checkpoint") == 0)
        return tg_save_set_checkpoint(save, value);
    if (strcmp(key, "attempt") == 0)
        save->attempt = (int32_t)number;
    else if (strcmp(key, "step") == 0)
        save->step = number;
    else if (strcmp(key, "time") == 0)
        save->time_ns = number;
    else if (strcmp(key, "pid") == 0)
        save->pid = number;
    else if (strcmp(key, "rank") == 0)
        save->rank = (int32_t)number;
    else if (strcmp(key, "ranks") == 0)
        save->ranks = (int32_t)number;
    else if (strcmp(key, "early") == 0)
        save->early = number != 0;
    else if (strcmp(key, "found") == 0)
        save->found = number != 0;
    else if (strcmp(key, "can-load") == 0)
        save->can_load = number != 0;
    else if (strcmp(key, "snapshot") == 0)
        save->snapshot = number != 0;
    else if (strcmp(key, "nan-weights") == 0)
        save->weights = number ? TG_WEIGHTS_NAN : TG_WEIGHTS_SOUND;
    return true;
}

bool tg_save_parse(tg_save *save, char *text) {
    char last[sizeof "end 01234567\n"];
    size_t length = strlen(text);
    if (length < sizeof FIRST_LINE + sizeof last ||
        !(tg_text_starts_with(text, FIRST_LINE) || tg_text_starts_with(text, FIRST_LINE_OF_PART)))
        return false;
    length -= sizeof last - 1;
    TG_FORMAT(last, "end %08x\n", (unsigned)libdeflate_crc32(0, text, length));
    if (strcmp(text + length, last) != 0)
        return false;
    text[length] = '\0';
    for (char *line = text + strlen(FIRST_LINE), *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        char *value = strchr(line, ' ');
        if (!value)
            return false;
        *value++ = '\0';
        unescape(value);
        if (!parse_line(save, line, value))
            return false;
    }
    return save->count > 0 && save->time_ns >= 0;
}
