#include "inputs/variables.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/secrets.h"
#include "base/words.h"
#include "inputs/mentions.h"
#include "os/shell.h"

/* Each launch, terminal or login sets these anew, or the run restores them in another way. */
static bool is_of_one_launch(const char *name) {
    static const char whole[] =
        " _ PATH PYTHONPATH LD_LIBRARY_PATH HOME USER USERNAME LOGNAME SHELL SHLVL PWD OLDPWD "
        "LANG LANGUAGE TERM TERM_PROGRAM COLORTERM COLUMNS LINES DISPLAY EDITOR PAGER MAIL STY "
        "PS1 PS2 TEMP TMP TMPDIR VIRTUAL_ENV ENVIRONMENT JOB_ID INVOCATION_ID NOTIFY_SOCKET "
        "RANK LOCAL_RANK GLOBAL_RANK GROUP_RANK ROLE_RANK MACHINE_RANK WORLD_SIZE "
        "LOCAL_WORLD_SIZE NODE_RANK NODE_ID NODE_NAME HEAD_NODE MASTER MASTER_NODE ";
    static const char first[] =
        " TRAINGUARD SLURM SLURMD SBATCH SRUN PBS LSB SGE OMPI PMI PMIX PET TORCHELASTIC "
        "KUBERNETES POD SSH XDG DBUS TMUX VSCODE LC CONDA BASH SYSTEMD KRB5CCNAME ";
    static const char any[] =
        " NNODES NODELIST HOST HOSTS HOSTNAME HOSTFILE ADDR IP PORT RDZV JOBID PID VISIBLE PROXY ";
    char word[64];
    for (const char *part = name; *part; part += strspn(part, "_")) {
        size_t length = strcspn(part, "_");
        if (TG_FORMAT(word, " %.*s ", (int)length, part) &&
            (strstr(any, word) || (part == name && strstr(first, word))))
            return true;
        part += length;
    }
    return !name[0] || tg_text_ends_with(name, "_proxy") ||
           (TG_FORMAT(word, " %s ", name) && strstr(whole, word));
}

/* The word of a list that is this name, with or without a value. */
static const char *find(char *const *words, const char *name) {
    size_t length = strcspn(name, "=");
    for (; words && *words; words++)
        if (strcspn(*words, "=") == length && strncmp(*words, name, length) == 0)
            return *words;
    return NULL;
}

void tg_inputs_variables_note(tg_inputs_variables *variables, const char *text, tg_inputs_is_kept *is_kept) {
    tg_mentions mentions;
    uv_env_item_t *items = NULL;
    int count = 0;
    if (!tg_mentions_scan(&mentions, text))
        return;
    uv_os_environ(&items, &count);
    for (uv_env_item_t *item = items; item < items + count; item++) {
        tg_shell_fold_name(item->name);
        tg_mention mention = tg_mentions_find(&mentions, item->name);
        if (!mention || (mention == TG_MENTION_LOOSE && is_kept(item->name)) ||
            is_of_one_launch(item->name) || find(variables->values, item->name) ||
            find(variables->secrets, item->name))
            continue;
        if (!tg_secrets_is_secret(item->name, item->value))
            tg_words_add(&variables->values, "%s=%s", item->name, item->value);
        else if (mention == TG_MENTION_EXACT)
            tg_words_add(&variables->secrets, "%s", item->name);
    }
    uv_os_free_environ(items, count);
    free(mentions.words);
}

void tg_inputs_variables_free(tg_inputs_variables *variables) {
    tg_words_free(&variables->values);
    tg_words_free(&variables->secrets);
}

void tg_inputs_variables_missing_secrets(char ***names, const tg_inputs_variables *before) {
    for (char **name = before->secrets; name && *name; name++)
        if (!getenv(*name))
            tg_words_add(names, "%s", *name);
}

static bool has_value(const char *variable) {
    char name[256];
    size_t length = strcspn(variable, "="), size = strlen(variable) + 1;
    char *value = malloc(size);
    bool same = value && variable[length] && TG_FORMAT(name, "%.*s", (int)length, variable) &&
                uv_os_getenv(name, value, &size) == 0 && strcmp(value, variable + length + 1) == 0;
    free(value);
    return same;
}

void tg_inputs_variables_changed(char ***names, const tg_inputs_variables *before,
                                 const tg_inputs_variables *now) {
    for (char **old = before->values; old && *old; old++)
        if (!has_value(*old))
            tg_words_add(names, "%.*s", (int)strcspn(*old, "="), *old);
    for (char **new = now->values; new &&*new; new ++)
        if (!find(before->values, *new) && !find(before->secrets, *new))
            tg_words_add(names, "%.*s", (int)strcspn(*new, "="), *new);
}

void tg_inputs_variables_restore(const tg_inputs_variables *before, const char *name) {
    const char *old = find(before->values, name);
    if (old && old[strlen(name)])
        uv_os_setenv(name, old + strlen(name) + 1);
    else
        uv_os_unsetenv(name);
}
