#include "disk/ours.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"

enum { LARGEST_RECORD = 64 << 20 };

#define HEX16 "%%%%%%%%%%%%%%%%"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order in which a row is read */
typedef struct {
    tg_ours_place place;
    /* In a pattern, # is a number, = a digit, % a hexadecimal digit and * anything. */
    const char *pattern;
    /* For a folder that the job may write in too. Without it, all under that name is ours. */
    tg_ours_place inside;
    const char *start; /* for a name that a job could well choose: how our file begins, unless it is empty */
} row;

/* Every name that we give in a run folder (docs/reference/formats.md), besides those with TG_OURS_PREFIX. A
 * job may have its own inputs/ or files/, so a new file or folder is best put under TG_OURS_WORK. */
static const row table[] = {
    {TG_IN_RUN, "journal.0.jsonl", TG_IN_NONE, NULL},
    {TG_IN_RUN, "journal.#.jsonl", TG_IN_NONE, "{\"record\":"},
    {TG_IN_RUN, "samples.#.jsonl", TG_IN_NONE, "{\"version\":1}"},
    {TG_IN_RUN, "stop.jsonl", TG_IN_NONE, "\n{\"version\":1,\"ti"},
    {TG_IN_RUN, "hardware-evidence.txt", TG_IN_NONE, "Evidence of a hardware fault\n"},
    {TG_IN_RUN, "supervisor.#.lock", TG_IN_NONE, ""},
    {TG_IN_RUN, "job.#.lock", TG_IN_NONE, ""},
    {TG_IN_RUN, "slurm-allocations", TG_IN_NONE, NULL},
    {TG_IN_RUN, "attempt-#", TG_IN_ATTEMPT, NULL},
    {TG_IN_RUN, "adapters", TG_IN_ADAPTERS, NULL},
    {TG_IN_RUN, "kept-inputs", TG_IN_INPUTS, NULL},
    {TG_IN_RUN, "generations", TG_IN_STORE, NULL},
    {TG_IN_RUN, "nodes", TG_IN_NODES, NULL},
    {TG_IN_RUN, "node-#", TG_IN_NODE, NULL},

    {TG_IN_NODE, "attempt-#", TG_IN_ATTEMPT, NULL},
    {TG_IN_NODE, "kept-inputs", TG_IN_INPUTS, NULL},
    {TG_IN_NODE, "hardware-evidence.txt", TG_IN_NONE, "Evidence of a hardware fault\n"},

    {TG_IN_NODES, "post-#.json", TG_IN_NONE, NULL},
    {TG_IN_NODES, ".post-*", TG_IN_NONE, NULL},
    {TG_IN_NODES, "seat-#.#", TG_IN_NONE, NULL},
    {TG_IN_NODES, "decision-#", TG_IN_NONE, NULL},
    {TG_IN_NODES, "event-*", TG_IN_NONE, NULL},
    {TG_IN_NODES, "requeue-*", TG_IN_NONE, NULL},
    {TG_IN_NODES, "." HEX16, TG_IN_NONE, NULL},

    {TG_IN_ATTEMPT, "output.log", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "crash.txt", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "crash.dmp", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "hang.dmp", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "stacks.txt", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "stacks.raw", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "reproducer.*", TG_IN_NONE, NULL},
    {TG_IN_ATTEMPT, "kept-files", TG_IN_NONE, NULL},

    {TG_IN_ADAPTERS, "call-*", TG_IN_NONE, NULL},
    {TG_IN_ADAPTERS, "choice-" HEX16 "-#.json", TG_IN_NONE, NULL},
    {TG_IN_ADAPTERS, "tracker-*", TG_IN_NONE, NULL},
    {TG_IN_ADAPTERS, "claims", TG_IN_NONE, NULL},
    {TG_IN_ADAPTERS, "frozen", TG_IN_NONE, NULL},

    {TG_IN_INPUTS, "index.json", TG_IN_NONE, NULL},
    {TG_IN_INPUTS, "copy-*", TG_IN_NONE, NULL},

    {TG_IN_STORE, "=====#", TG_IN_SAVE, NULL},
    {TG_IN_STORE, "=====#.dropped", TG_IN_NONE, NULL},
    {TG_IN_STORE, "ranks", TG_IN_RANKS, NULL},

    /* A save's record names its other files. */
    {TG_IN_SAVE, "record", TG_IN_NONE, NULL},
    {TG_IN_SAVE, "sidecar", TG_IN_NONE, NULL},
    {TG_IN_SAVE, "spare", TG_IN_NONE, ""},
    {TG_IN_SAVE, "outlived", TG_IN_NONE, ""},
    {TG_IN_SAVE, "checks", TG_IN_NONE, NULL},
    {TG_IN_SAVE, "snapshot.pt", TG_IN_NONE, NULL},
    {TG_IN_SAVE, "snapshot-#.pt", TG_IN_NONE, NULL},
    {TG_IN_SAVE, ".*.trainguard", TG_IN_NONE, NULL},

    {TG_IN_RANKS, "stride", TG_IN_NONE, NULL},
    {TG_IN_RANKS, "notice", TG_IN_NONE, NULL},
    {TG_IN_RANKS, "first-step-#-#", TG_IN_NONE, NULL},

    {TG_IN_HUNT, "hunt.json", TG_IN_NONE, NULL},
    {TG_IN_HUNT, "hunt.lock", TG_IN_NONE, NULL},
    {TG_IN_HUNT, "trial-#", TG_IN_NONE, NULL},
    {TG_IN_HUNT, "originals", TG_IN_ORIGINALS, NULL},

    {TG_IN_ORIGINALS, HEX16, TG_IN_NONE, NULL},
    {TG_IN_ORIGINALS, "started", TG_IN_NONE, "\n"},
    {TG_IN_ORIGINALS, "watched", TG_IN_NONE, NULL},
    {TG_IN_ORIGINALS, "lock", TG_IN_NONE, ""},
};

static bool matches(const char *pattern, const char *name) {
    for (; *pattern; pattern++, name++) {
        int byte = (unsigned char)*name;
        if (*pattern == '*') {
            while (*name && !matches(pattern + 1, name))
                name++;
            return *name || !pattern[1];
        }
        if (*pattern == '%' ? !isxdigit(byte) : strchr("#=", *pattern) ? !isdigit(byte) : *pattern != *name)
            return false;
        if (*pattern == '#')
            name += strspn(name + 1, "0123456789");
    }
    return !*name;
}

/* A kill can cut a file short, and a power cut can leave zeros in place of what was written. */
static bool begins_as(const char *path, const char *start) {
    char text[64] = "";
    size_t got = 0;
    tg_file_info info;
    return tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR && !info.is_link &&
           (!info.size || (start[0] && tg_file_read_part(path, 0, text, strlen(start), &got, NULL) &&
                           tg_text_starts_with(start, text)));
}

/* A file that the job saved is held as N-NAME, or cN-NAME. Until there is a record, any such name is ours. */
static bool is_saved_file(const char *save, const char *name) {
    char path[TG_PATH_MAX], line[TG_PATH_MAX];
    name += strspn(name, "c");
    if (!matches("#-*", name) || !tg_path_join(path, save, "record", NULL))
        return false;
    size_t size;
    char *record = tg_file_read_whole(path, LARGEST_RECORD, &size, NULL);
    /* The record spells a newline and a % otherwise, so only what is before those is compared. */
    int length = (int)strcspn(name, "%\n");
    bool named = false;
    if (record && TG_FORMAT(line, "%.*s%s", length, name, name[length] ? "%" : "\n"))
        for (const char *at = record; !named && (at = strstr(at, "\nname ")); at++)
            named = tg_text_starts_with(at + strlen("\nname ") + strspn(at + strlen("\nname "), "c"), line);
    free(record);
    return named || tg_file_exists_in(save, TG_OURS_CLAIM);
}

/* The job numbers its folders too, so the name is not enough. */
static bool is_our_folder(const tg_ours_folder *parent, const char *name, const char *path,
                          tg_ours_place kind) {
    char other[TG_PATH_MAX];
    if (kind == TG_IN_SAVE)
        return tg_file_exists_in(path, TG_OURS_CLAIM) || tg_file_exists_in(path, TG_OURS_SHARED) ||
               (tg_path_join(other, path, "record", NULL) && begins_as(other, "trainguard save "));
    if (kind != TG_IN_ATTEMPT)
        return true;
    long number = strtol(name + strlen("attempt-"), NULL, 10);
    return number > 0 && number <= parent->attempts && TG_FORMAT(other, TG_OURS_PREFIX "%s", name) &&
           !tg_file_exists_in(parent->path, other);
}

typedef enum { THEIRS, WHOLLY_OURS, LOOK_INSIDE } ownership;

/* Fills in `path`, and with LOOK_INSIDE also `*inner`, which borrows it. */
static ownership judge(const tg_ours_folder *folder, const char *name, char *path, tg_ours_folder *inner) {
    const row *found = table;
    while (found < table + TG_COUNT(table) &&
           !(found->place == folder->place && matches(found->pattern, name)))
        found++;
    if (!tg_path_join(path, folder->path, name, NULL))
        return THEIRS;
    if (found == table + TG_COUNT(table))
        return tg_text_starts_with(name, TG_OURS_PREFIX) ||
                       (folder->place == TG_IN_SAVE && is_saved_file(folder->path, name))
                   ? WHOLLY_OURS
                   : THEIRS;
    if (!found->inside)
        return folder->exclusive || !found->start || begins_as(path, found->start) ? WHOLLY_OURS : THEIRS;
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || info.kind != TG_FILE_FOLDER || info.is_link)
        return THEIRS;
    if (folder->exclusive)
        return WHOLLY_OURS;
    *inner = (tg_ours_folder){.path = path, .place = found->inside, .attempts = folder->attempts};
    return is_our_folder(folder, name, path, found->inside) ? LOOK_INSIDE : THEIRS;
}

bool tg_ours_is_exclusive(const char *path) {
    for (const char *at = path; (at = strstr(at, TG_OURS_RUNS)); at++)
        if (at > path && strchr("/\\", at[-1]) && at[strlen(TG_OURS_RUNS)] &&
            strchr("/\\", at[strlen(TG_OURS_RUNS)]))
            return true;
    return false;
}

tg_ours_place tg_ours_place_of(const tg_ours_folder *folder, const char *name) {
    char path[TG_PATH_MAX];
    tg_ours_folder inner;
    return judge(folder, name, path, &inner) == LOOK_INSIDE ? inner.place : TG_IN_NONE;
}

bool tg_ours_is_entry(const tg_ours_folder *folder, const char *name) {
    char path[TG_PATH_MAX];
    tg_ours_folder inner;
    ownership whose = judge(folder, name, path, &inner);
    return whose == WHOLLY_OURS || (whose == LOOK_INSIDE && tg_ours_is_all(&inner, false));
}

bool tg_ours_is_all(const tg_ours_folder *folder, bool but_for_mark) {
    tg_listing entry = tg_listing_open(folder->path, NULL);
    bool all_ours = entry.handle != NULL;
    while (all_ours && tg_listing_next(&entry))
        all_ours =
            (but_for_mark && strcmp(entry.name, TG_OURS_SHARED) == 0) || tg_ours_is_entry(folder, entry.name);
    tg_listing_close(&entry);
    return all_ours;
}

/* All are judged before any is visited, since a visit may remove the record that vouches for the next. */
bool tg_ours_visit(const tg_ours_folder *folder,
                   bool (*visit)(void *context, const char *path, bool may_be_shared), void *context) {
    char **names[LOOK_INSIDE + 1] = {0};
    char path[TG_PATH_MAX];
    tg_ours_folder inner;
    bool ok = true;
    TG_EACH_ENTRY (entry, folder->path) {
        ownership whose = judge(folder, entry.name, path, &inner);
        if (whose != THEIRS)
            tg_words_add(&names[whose], "%s", entry.name);
    }
    for (char **name = names[LOOK_INSIDE]; ok && name && *name; name++)
        ok = judge(folder, *name, path, &inner) != LOOK_INSIDE ||
             (tg_ours_visit(&inner, visit, context) && visit(context, path, true));
    for (char **name = names[WHOLLY_OURS]; ok && name && *name; name++)
        ok = !tg_path_join(path, folder->path, *name, NULL) || visit(context, path, false);
    tg_words_free(&names[LOOK_INSIDE]);
    tg_words_free(&names[WHOLLY_OURS]);
    return ok;
}

bool tg_ours_is_used(const char *run_folder, const char *name) {
    char path[TG_PATH_MAX];
    tg_ours_folder run = {.path = run_folder, .place = TG_IN_RUN, .attempts = INT32_MAX}, inner;
    return judge(&run, name, path, &inner) != THEIRS;
}

static bool remove_one(void *error, const char *path, bool may_be_shared) {
    if (may_be_shared)
        tg_folder_remove_empty(path);
    return may_be_shared || tg_file_remove(path, error);
}

bool tg_ours_remove(const tg_ours_folder *folder, tg_error *error) {
    return tg_ours_visit(folder, remove_one, error);
}

void tg_ours_remove_with_folder(const tg_ours_folder *folder) {
    tg_file_info info;
    if (tg_file_describe(folder->path, &info, NULL) && !info.is_link && tg_ours_remove(folder, NULL))
        tg_folder_remove_empty(folder->path);
}
