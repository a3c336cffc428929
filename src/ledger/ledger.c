#include "ledger/ledger.h"

#include <string.h>

#include "base/text.h"
#include "store/save.h"

static const uint64_t largest_ledger = UINT64_C(4) << 30;

static bool is_about_a_path(tg_entry_kind kind) {
    return kind == TG_ENTRY_APPEND || kind == TG_ENTRY_REPLACE || kind == TG_ENTRY_SIZE ||
           kind == TG_ENTRY_FOLDER || kind == TG_ENTRY_LEAVE || kind == TG_ENTRY_ASIDE ||
           kind == TG_ENTRY_LOST || kind == TG_ENTRY_ORIGIN || kind == TG_ENTRY_HELD;
}

static int by_path(const void *one, const void *other) {
    const tg_entry *first = *(const tg_entry *const *)one, *second = *(const tg_entry *const *)other;
    int order = strcmp(first->path, second->path);
    return order ? order : (first > second) - (first < second);
}

static bool parse_all(tg_ledger *ledger, size_t size) {
    bool ok = true;
    for (char *line = ledger->text, *end; ok && line < ledger->text + size; line = end + 1) {
        end = memchr(line, '\n', size + 1 - (size_t)(line - ledger->text));
        *end = '\0';
        tg_entry entry;
        ok = !tg_entry_parse(line, &entry) || TG_ARRAY_ADD(ledger->entries, entry);
    }
    // NOLINTBEGIN(bugprone-sizeof-expression): the arrays hold pointers
    for (size_t at = 0; ok && at < ledger->entries.count; at++) {
        const tg_entry *entry = &ledger->entries.items[at];
        ok = is_about_a_path(entry->kind)
                 ? TG_ARRAY_ADD(ledger->by_path, entry)
                 : entry->kind != TG_ENTRY_READING || TG_ARRAY_ADD(ledger->readings, entry);
    }
    // NOLINTEND(bugprone-sizeof-expression)
    if (ok && ledger->by_path.count)
        qsort(ledger->by_path.items, ledger->by_path.count, sizeof(const tg_entry *), by_path);
    return ok;
}

bool tg_ledger_load(tg_ledger *ledger, const char *folder, const char *name, tg_error *error) {
    *ledger = (tg_ledger){0};
    char file[TG_PATH_MAX];
    tg_file_info info;
    tg_error failure;
    size_t size;
    if (!tg_path_join(file, folder, name, &failure) || !tg_file_describe(file, &info, &failure))
        return failure.kind == TG_ERROR_NOT_FOUND || tg_fail(error, failure.kind, "%s", failure.text);
    if (info.size > largest_ledger || !(ledger->text = malloc((size_t)info.size + 1)))
        return tg_fail(error, TG_ERROR_NO_MEMORY, "%s is too large to read", file);
    if (!tg_file_read_part(file, 0, ledger->text, (size_t)info.size, &size, error))
        return false;
    ledger->text[size] = '\n';
    if (!parse_all(ledger, size))
        return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory while reading %s", file);
    const tg_entry *begin = tg_ledger_last(ledger, TG_ENTRY_BEGIN);
    return !begin || begin->size <= TG_LEDGER_VERSION ||
           tg_fail(error, TG_ERROR_OTHER, "%s is from a newer trainguard", file);
}

void tg_ledger_free(tg_ledger *ledger) {
    free(ledger->text);
    free(ledger->entries.items);
    free(ledger->by_path.items);
    free(ledger->readings.items);
    *ledger = (tg_ledger){0};
}

bool tg_ledger_next_path(const tg_ledger *ledger, size_t *at, tg_path_entries *about) {
    if (*at >= ledger->by_path.count)
        return false;
    *about = (tg_path_entries){ledger->by_path.items + *at, 0};
    for (; *at < ledger->by_path.count && !strcmp(ledger->by_path.items[*at]->path, about->entries[0]->path);
         ++*at)
        about->count++;
    return true;
}

tg_path_entries tg_ledger_about(const tg_ledger *ledger, const char *path) {
    size_t low = 0, high = ledger->by_path.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(ledger->by_path.items[middle]->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    tg_path_entries about = {0};
    if (low < ledger->by_path.count && strcmp(ledger->by_path.items[low]->path, path) == 0)
        tg_ledger_next_path(ledger, &low, &about);
    return about;
}

const tg_entry *tg_ledger_last(const tg_ledger *ledger, tg_entry_kind kind) {
    for (size_t at = ledger->entries.count; at-- > 0;)
        if (ledger->entries.items[at].kind == kind)
            return &ledger->entries.items[at];
    return NULL;
}

const tg_entry *tg_path_entries_last(tg_path_entries about, tg_entry_kind kind) {
    for (size_t at = about.count; at-- > 0;)
        if (about.entries[at]->kind == kind)
            return about.entries[at];
    return NULL;
}

const tg_entry *tg_ledger_find(const tg_ledger *ledger, tg_entry_kind kind, const char *path) {
    return tg_path_entries_last(tg_ledger_about(ledger, path), kind);
}

bool tg_ledger_covers(const tg_ledger *ledger, tg_entry_kind kind, const char *path) {
    char here[TG_PATH_MAX], parent[TG_PATH_MAX];
    for (TG_FORMAT(here, "%s", path); !tg_ledger_find(ledger, kind, here); TG_FORMAT(here, "%s", parent)) {
        tg_path_parent(parent, here);
        if (strlen(parent) >= strlen(here))
            return false;
    }
    return true;
}

/* With --dir, the job may have files of its own among ours. */
static bool is_ours(const char *path, const char *run_folder) {
    char here[TG_PATH_MAX], name[TG_PATH_MAX];
    if (!tg_save_path_within(path, run_folder) || !path[strlen(run_folder)])
        return false;
    const char *part = path + strlen(run_folder) + 1;
    tg_ours_folder folder = {run_folder, TG_IN_RUN, INT32_MAX, false};
    for (int depth = 0; depth < 2; depth++) {
        size_t length = strcspn(part, "/\\");
        TG_FORMAT(name, "%.*s", (int)length, part);
        tg_ours_place inside = tg_ours_place_of(&folder, name);
        if (inside == TG_IN_NONE || depth || !part[length])
            return inside != TG_IN_NONE || tg_ours_is_entry(&folder, name) ||
                   (!depth && strcmp(name, "adapters") == 0);
        TG_FORMAT(here, "%.*s", (int)(part + length - path), path);
        folder = (tg_ours_folder){here, inside, INT32_MAX, false};
        part += length + 1;
    }
    return false;
}

bool tg_ledger_ignores(const char *path, const char *working_folder, const char *run_folder) {
    static const char *const caches[] = {".cache",  ".config",       ".git",          ".nv",
                                         ".triton", "site-packages", "dist-packages", "__pycache__"};
    static const char *const starts[] = {".trainguard", "torchinductor_", "torchelastic_", "pymp-"};
    if (tg_text_starts_with(path, "/proc/") || tg_text_starts_with(path, "/sys/") ||
        tg_text_ends_with(path, ".lock") || is_ours(path, run_folder))
        return true;
    const char *part = path + (tg_save_path_within(path, working_folder) ? strlen(working_folder) : 0);
    for (; *(part += strspn(part, "/\\")); part += strcspn(part, "/\\")) {
        for (size_t at = 0; at < TG_COUNT(caches); at++)
            if (tg_save_path_within(part, caches[at]))
                return true;
        for (size_t at = 0; at < TG_COUNT(starts); at++)
            if (tg_text_starts_with(part, starts[at]))
                return true;
    }
    return false;
}
