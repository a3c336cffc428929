#include "store/generation_name.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/path.h"

static const char *const best_words[] = {"best", NULL};
static const char *const last_words[] = {"last", "latest", "resume", NULL};
static const char *const part_words[] = {"rank", "shard", "part", "proc", "node", NULL};
static const char *const rank_words[] = {"rank", "rng", "rng_state", "random_states", NULL};
static const char *const folder_words[] = {"checkpoint", "ckpt", "step", "epoch", "iter", NULL};
static const char *const model_words[] = {"model", "weight", "state", "snapshot", "net", "param", NULL};
static const char *const backup_words[] = {"bak", "backup", "old", "prev", "~", NULL};

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static char lower(char character) {
    return (char)(character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
}

static bool is_letter(char character) {
    return lower(character) >= 'a' && lower(character) <= 'z';
}

static bool starts_with(const char *text, const char *word) {
    while (*word && lower(*text) == *word)
        text++, word++;
    return !*word;
}

/* A word starts after anything but a letter, or with a capital: "elastic" and "fold" hold none of ours. */
static bool has_word(const char *name, const char *const *words) {
    for (const char *at = name; *at; at++)
        if (at == name || !is_letter(at[-1]) || !is_letter(*at) || lower(*at) != *at)
            for (const char *const *word = words; *word; word++)
                if (starts_with(at, *word))
                    return true;
    return false;
}

static bool follows_word(const char *text, const char *digits, const char *const *words) {
    while (digits > text && strchr("-_=.", digits[-1]))
        digits--;
    for (; *words; words++)
        if ((size_t)(digits - text) >= strlen(*words) && starts_with(digits - strlen(*words), *words))
            return true;
    return false;
}

static bool is_checkpoint_folder(const char *name) {
    for (const char *at = name; *at; at++)
        if (is_digit(*at) && follows_word(name, at, folder_words))
            return true;
    return false;
}

tg_name tg_name_read(const char *path) {
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, path);
    const char *file = tg_path_name(path), *end = path + strlen(path);
    tg_name name = {
        .family = TG_HASH_START,
        .shape = TG_HASH_START,
        .rank = -1,
        .distributed = tg_text_ends_with(file, ".distcp"),
        .best = has_word(file, best_words),
        .last = has_word(file, last_words),
    };
    /* With last.pt in it, run_epoch100 is a folder of checkpoints. */
    name.in_folder = !name.last && is_checkpoint_folder(tg_path_name(folder));
    name.plausible =
        name.last || name.in_folder || has_word(file, folder_words) || has_word(file, model_words);
    if (end > file && end[-1] == '_')
        end--;
    for (const char *at = path, *next; at < end; at = next) {
        for (next = at + 1; is_digit(*at) && is_digit(*next);)
            next++;
        bool part = is_digit(*at) && (follows_word(path, at, part_words) || starts_with(next, "-of-") ||
                                      (at >= file && strstr(next, ".distcp")));
        bool series = is_digit(*at) && !part;
        name.part |= part && at >= file;
        name.numbered |= series && at >= file;
        name.family = tg_text_hash(name.family, series ? "#" : at, series ? 1 : (size_t)(next - at));
        name.shape = tg_text_hash(name.shape, is_digit(*at) ? "#" : at, 1);
        if (is_digit(*at) && at >= file && follows_word(path, at, rank_words))
            name.rank = strtoll(at, NULL, 10);
    }
    return name;
}

bool tg_name_tells_ranks(const char *one, int32_t rank, const char *other, int32_t other_rank) {
    static const char digits[] = "0123456789";
    while (*(one += strcspn(one, digits)) && *(other += strcspn(other, digits))) {
        if (strtoll(one, NULL, 10) == rank && strtoll(other, NULL, 10) == other_rank)
            return true;
        one += strspn(one, digits);
        other += strspn(other, digits);
    }
    return false;
}

bool tg_name_is_backup(const char *from, const char *to) {
    const char *old_name = tg_path_name(from), *new_name = tg_path_name(to);
    size_t length = strlen(old_name);
    if (strncmp(old_name, new_name, length) == 0 && new_name[length] == '.' && is_digit(new_name[length + 1]))
        return true;
    return has_word(new_name, backup_words) && !has_word(old_name, backup_words);
}

bool tg_name_matches(const char *pattern, const char *name) {
    const char *star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = name;
        } else if (*pattern == '?' || *pattern == *name) {
            pattern++, name++;
        } else if (star) {
            pattern = star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}
