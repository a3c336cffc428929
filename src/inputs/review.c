#include "inputs/review.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "inputs/command.h"
#include "inputs/paths.h"
#include "os/clock.h"

static void add_name(char ***names, const tg_inputs_table *table, const tg_inputs_file *file) {
    char shown[TG_PATH_MAX];
    const char *path = tg_inputs_path(table, file), *package = tg_inputs_package_of(path);
    if (file->kind == TG_INPUTS_PACKAGE && package)
        TG_FORMAT(shown, "the package %.*s", (int)strcspn(package, "./\\"), package);
    else
        TG_FORMAT(shown, "%s", tg_inputs_shown(path, table->working_folder));
    for (char **name = *names; name && *name; name++)
        if (strcmp(*name, shown) == 0)
            return;
    tg_words_add(names, "%s", shown);
}

static bool has_entry(tg_inputs_table *table, const tg_inputs_file *file, tg_inputs_kind kind) {
    return tg_inputs_find(table, kind, file->name, file->real) != NULL;
}

static bool is_reread(tg_inputs_table *table, const tg_inputs_file *file) {
    TG_INPUTS_EACH (other, table)
        if (other->name == file->name && other->reread)
            return true;
    return false;
}

static bool has_python(tg_inputs_table *table) {
    TG_INPUTS_EACH (file, table)
        if (file->kind == TG_INPUTS_CODE || file->kind == TG_INPUTS_TEXT || file->kind == TG_INPUTS_PACKAGE)
            return true;
    return false;
}

/* The list for a file that has changed; NULL if Python's own entry for it decides. */
static char ***choose_list(tg_inputs_review *review, tg_inputs_table *table, char *const *command,
                           const tg_inputs_file *file, tg_inputs_state state) {
    if (file->kind != TG_INPUTS_CODE && has_entry(table, file, TG_INPUTS_CODE))
        return NULL;
    bool is_kept = tg_inputs_kept(table, file) != NULL;
    switch ((tg_inputs_kind)file->kind) {
    case TG_INPUTS_CODE:
        table->has_missing_code |= state == TG_INPUTS_MISSING;
        return file->reread ? &review->doubtful : is_kept ? &review->supplied : &review->lost;
    case TG_INPUTS_TEXT:
        /* A script may test for a file or list its folder, and we supply only what it opens. */
        return !file->reread && is_kept && state == TG_INPUTS_EDITED ? &review->supplied
               : is_reread(table, file)                              ? &review->doubtful
                                                                     : &review->lost;
    case TG_INPUTS_PACKAGE:
        return &review->doubtful;
    case TG_INPUTS_SCRIPT:
        if (file != tg_inputs_shell_script(table, command))
            return &review->lost;
        review->supplies_script = true;
        return &review->supplied;
    case TG_INPUTS_MENTIONED:
        return has_entry(table, file, TG_INPUTS_TEXT) ? NULL
               : has_python(table)                    ? &review->doubtful
                                                      : &review->lost;
    default:
        return &review->lost;
    }
}

/* Where we resume the job, its top runs as it did the first time. So a write that the restart takes back has
 * not yet made a file the job's own. */
static bool is_write_taken_back(const tg_inputs_file *file, const tg_plan *plan) {
    return plan->route == TG_ROUTE_ADAPTER && !file->write_stands && file->written > plan->from.time;
}

void tg_inputs_review_restart(tg_inputs_review *review, tg_inputs_table *table, char *const *command,
                              const tg_plan *plan) {
    *review = (tg_inputs_review){0};
    TG_INPUTS_EACH (file, table) {
        if (file->written && !is_write_taken_back(file, plan))
            continue;
        tg_inputs_state state = tg_inputs_compare(table, file);
        if (file->written && (state == TG_INPUTS_MISSING || !tg_inputs_kept(table, file)))
            continue;
        if (file->revised && state == TG_INPUTS_MISSING && file->kind != TG_INPUTS_CODE)
            continue; /* a shell script's temporary file, say */
        file->written = 0;
        bool has_steered = file->reread && file->revised && file->time > plan->from.time;
        char ***list = state != TG_INPUTS_SAME ? choose_list(review, table, command, file, state)
                       : has_steered           ? &review->doubtful
                                               : NULL;
        if (list)
            add_name(list, table, file);
    }
}

void tg_inputs_review_free(tg_inputs_review *review) {
    tg_words_free(&review->supplied);
    tg_words_free(&review->lost);
    tg_words_free(&review->doubtful);
}

void tg_inputs_take_edits(char ***edited, tg_inputs_table *table) {
    TG_INPUTS_EACH (file, table) {
        if (file->written || file->attempt >= table->attempt)
            continue;
        const char *path = tg_inputs_path(table, file);
        tg_inputs_content content;
        bool exists = tg_inputs_read(&content, path, (tg_inputs_kind)file->kind);
        bool is_same = exists && tg_inputs_is_same(file, &content);
        if (!is_same)
            add_name(edited, table, file);
        /* An earlier supervisor may have stored no copy of it. */
        if (!is_same || (!file->content && tg_inputs_keeps(file))) {
            tg_inputs_file model = {.kind = file->kind,
                                    .real = tg_inputs_real_hash(path),
                                    .site = file->site,
                                    .attempt = table->attempt,
                                    .time = tg_clock_wall(),
                                    .reread = file->reread};
            if (exists)
                tg_inputs_add(table, &model, path, &content);
            file->retired = true;
            table->changes++;
        }
        free(content.bytes);
    }
}
