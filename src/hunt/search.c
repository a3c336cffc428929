#include "hunt/search.h"

#include <stdlib.h>
#include <string.h>

#include "hunt/originals.h"
#include "store/generation_name.h"
#include "store/save.h"

/* The search is made again after every trial, and must not get lost in a dataset. */
enum { DEPTH = 8, MOST_ENTRIES = 20000, MOST_IN_A_FOLDER = 500 };

typedef struct {
    tg_search *search;
    const char *skipped;
    int entries;
    bool named, out_of_memory;
} walk;

static void visit(walk *self, const char *path, int depth);

static void visit_folder(walk *self, const char *folder, const char *wildcard, int depth) {
    int entries = 0;
    TG_EACH_ENTRY (entry, folder) {
        if (entry.name[0] != '.' && strcmp(entry.name, "site-packages") != 0 &&
            tg_name_matches(wildcard, entry.name))
            visit(self, entry.path, depth);
        if (!self->named &&
            (++self->entries >= MOST_ENTRIES || (++entries >= MOST_IN_A_FOLDER && depth != 1)))
            break;
    }
}

static void visit(walk *self, const char *path, int depth) {
    tg_file_info info;
    if (tg_save_path_within(path, self->skipped) || !tg_file_describe(path, &info, NULL))
        return;
    if (info.kind == TG_FILE_FOLDER && depth < DEPTH && !(info.is_link && depth > 1))
        visit_folder(self, path, "*", depth + 1);
    if (info.kind != TG_FILE_REGULAR || !(self->named || tg_original_is_likely(path)))
        return;
    tg_found_file file = {strdup(path), info, self->named};
    if (!file.path || !TG_ARRAY_ADD(*self->search, file)) {
        free(file.path);
        self->out_of_memory = true;
    }
}

static int newest_first(const void *one, const void *other) {
    int64_t first = ((const tg_found_file *)one)->info.modified_ns;
    int64_t second = ((const tg_found_file *)other)->info.modified_ns;
    return (first < second) - (first > second);
}

bool tg_search_run(tg_search *search, char *const *patterns, char *const *paths, const char *skipped) {
    char here[TG_PATH_MAX] = "", path[TG_PATH_MAX], folder[TG_PATH_MAX];
    *search = (tg_search){0};
    walk self = {.search = search, .skipped = skipped, .named = true};
    for (; patterns && *patterns; patterns++) {
        if (!tg_save_normal_path(path, *patterns, NULL))
            continue;
        tg_path_parent(folder, path);
        if (strpbrk(tg_path_name(path), "*?"))
            visit_folder(&self, folder, tg_path_name(path), 0);
        else
            visit(&self, path, 0);
    }
    self.named = false;
    if (tg_path_resolve(here, ".", NULL))
        visit(&self, here, 0);
    /* A script's text has words such as "/" and "..", which name no output. */
    for (; paths && *paths; paths++) {
        self.entries = 0;
        if ((*paths)[strspn(*paths, "./\\")] && tg_path_resolve(path, *paths, NULL) &&
            !tg_save_path_within(path, here))
            visit(&self, path, 0);
    }
    if (search->count)
        qsort(search->items, search->count, sizeof *search->items, newest_first);
    return !self.out_of_memory;
}

void tg_search_free(tg_search *search) {
    for (size_t i = 0; i < search->count; i++)
        free(search->items[i].path);
    free(search->items);
    *search = (tg_search){0};
}
