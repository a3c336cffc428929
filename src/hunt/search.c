#include "hunt/search.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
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

typedef struct {
    walk *walk;
    const char *folder, *wildcard;
    int depth, entries;
} listing;

static void visit(walk *self, const char *path, int depth);

static bool visit_entry(void *context, const char *name) {
    listing *list = context;
    walk *self = list->walk;
    char path[TG_PATH_MAX];
    if (name[0] != '.' && strcmp(name, "site-packages") != 0 && tg_name_matches(list->wildcard, name) &&
        tg_path_join(path, list->folder, name, NULL))
        visit(self, path, list->depth);
    return self->named ||
           (++self->entries < MOST_ENTRIES && (++list->entries < MOST_IN_A_FOLDER || list->depth == 1));
}

static void visit(walk *self, const char *path, int depth) {
    tg_search *search = self->search;
    tg_file_info info;
    if (tg_save_path_within(path, self->skipped) || !tg_file_describe(path, &info, NULL))
        return;
    if (info.kind == TG_FILE_FOLDER && depth < DEPTH && !(info.is_link && depth > 1))
        tg_folder_list(path, visit_entry, &(listing){self, path, "*", depth + 1, 0}, NULL);
    if (info.kind != TG_FILE_REGULAR || !(self->named || tg_original_is_likely(path)))
        return;
    tg_found_file *files = realloc(search->files, (search->count + 1) * sizeof *files);
    char *copy = files ? malloc(strlen(path) + 1) : NULL;
    if (files)
        search->files = files;
    if (copy)
        files[search->count++] = (tg_found_file){memcpy(copy, path, strlen(path) + 1), info, self->named};
    self->out_of_memory |= !copy;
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
            tg_folder_list(folder, visit_entry, &(listing){&self, folder, tg_path_name(path), 0, 0}, NULL);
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
        qsort(search->files, search->count, sizeof *search->files, newest_first);
    return !self.out_of_memory;
}

void tg_search_free(tg_search *search) {
    for (size_t i = 0; i < search->count; i++)
        free(search->files[i].path);
    free(search->files);
    *search = (tg_search){0};
}
