#include "host/cures.h"

#include <string.h>

#include "base/text.h"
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

typedef struct {
    tg_figure command;
    tg_cure *cures;
    int count, seen_count;
    char seen[TG_TRIALS_MAX][TG_REMEDY_NAME];
} recall;

/* Only the newest line about a remedy counts. */
static bool take_line(void *context, json_t *line) {
    recall *self = context;
    char command[sizeof(tg_figure)], state[32];
    tg_cure *cure = &self->cures[self->count];
    tg_host_file_text(line, "command", command, sizeof command);
    tg_host_file_text(line, "remedy", cure->remedy.name, sizeof cure->remedy.name);
    tg_host_file_text(line, "argument", cure->remedy.argument, sizeof cure->remedy.argument);
    tg_host_file_text(line, "state", state, sizeof state);
    if (strcmp(command, self->command.text) != 0)
        return true;
    for (int i = 0; i < self->seen_count; i++)
        if (strcmp(self->seen[i], cure->remedy.name) == 0)
            return true;
    memcpy(self->seen[self->seen_count++], cure->remedy.name, TG_REMEDY_NAME);
    cure->proven = strcmp(state, tg_trial_state_name(TG_TRIAL_CURED)) == 0;
    self->count += strcmp(state, tg_trial_state_name(TG_TRIAL_FAILED)) != 0;
    return self->count < TG_CURES_TOLD && self->seen_count < TG_TRIALS_MAX;
}

int tg_cures_recall(const tg_settings *settings, tg_cure cures[TG_CURES_TOLD]) {
    recall self = {.command = name_command(settings), .cures = cures};
    tg_host_file_read(&file, take_line, &self);
    return self.count;
}

void tg_cures_update(const tg_settings *settings, const tg_trial *trial, double time) {
    tg_host_file_add(&file,
                     json_pack("{s:I, s:s, s:s, s:s, s:s}", "time", (json_int_t)time, "command",
                               name_command(settings).text, "remedy", trial->name, "argument",
                               trial->argument, "state", tg_trial_state_name(trial->state)),
                     NULL);
}
