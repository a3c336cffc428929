#include "host/cures.h"

#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "host/history_file.h"

static const tg_host_file file = {.name = "remedies.jsonl", .largest = 64 << 10};

/* Only a hash is kept, and of the command with its secrets masked. `python train.py` is another command in
 * each folder. */
static tg_figure name_command(const tg_settings *settings) {
    uint64_t hash = TG_HASH_START;
    bool is_anchored = false;
    for (char **word = settings->command; word && *word; word++) {
        char absolute[TG_PATH_MAX];
        const char *ending = strrchr(*word, '.');
        hash = tg_text_hash(hash, *word, strlen(*word) + 1);
        is_anchored |= ending && strcmp(ending, ".py") == 0 && tg_path_absolute(absolute, *word, NULL) &&
                       strcmp(absolute, *word) == 0;
    }
    if (!is_anchored)
        hash = tg_text_hash(hash, settings->working_folder, strlen(settings->working_folder));
    tg_figure name;
    TG_FORMAT(name.text, "0x%llx", (unsigned long long)hash);
    return name;
}

int tg_cures_recall(const tg_settings *settings, tg_cure cures[TG_CURES_TOLD]) {
    tg_figure command = name_command(settings);
    json_t *lines = tg_host_file_read(&file, NULL);
    char **seen = NULL; /* only the newest line about a remedy counts */
    int count = 0;
    for (size_t at = 0; at < json_array_size(lines) && count < TG_CURES_TOLD; at++) {
        const json_t *line = json_array_get(lines, at);
        const char *name = tg_json_member(line, "remedy"), *state = tg_json_member(line, "state");
        if (strcmp(tg_json_member(line, "command"), command.text) != 0 || tg_words_has(seen, name))
            continue;
        tg_words_add(&seen, "%s", name);
        TG_COPY_CLEAN(cures[count].remedy.name, name);
        TG_COPY_CLEAN(cures[count].remedy.argument, tg_json_member(line, "argument"));
        cures[count].proven = strcmp(state, tg_trial_state_name(TG_TRIAL_CURED)) == 0;
        count += strcmp(state, tg_trial_state_name(TG_TRIAL_FAILED)) != 0;
    }
    tg_words_free(&seen);
    json_decref(lines);
    return count;
}

void tg_cures_update(const tg_settings *settings, const tg_remedy_trial *trial, double time) {
    tg_host_file_add(&file,
                     json_pack("{s:I, s:s, s:s, s:s, s:s}", "time", (json_int_t)time, "command",
                               name_command(settings).text, "remedy", trial->name, "argument",
                               trial->argument, "state", tg_trial_state_name(trial->state)),
                     NULL);
}
