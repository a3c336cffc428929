#include "launcher/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/path.h"

/* As torchrun, accelerate and deepspeed spell them. Each list ends with NULL. */
static const char *const count_options[] = {"--nnodes", "--num-machines", "--num-nodes", NULL};
static const char *const number_options[] = {"--node-rank", "--machine-rank", NULL};
static const char *const backend_options[] = {"--rdzv-backend", NULL};
static const char *const address_options[] = {
    "--master-addr", "--master-port", "--main-process-ip", "--main-process-port", "--rdzv-endpoint",
    "--rdzv-id",     "--rdzv-conf",   "--local-addr",      "--nproc-per-node",    NULL};
static const char *const launchers[] = {
    "torchrun",   "torch.distributed.run",      "torch.distributed.launch",
    "accelerate", "accelerate.commands.launch", NULL};
/* A launcher behind one of these runs on other machines, and we are the only supervisor. */
static const char *const spreaders[] = {"srun", "sbatch", "mpirun", "mpiexec", "ssh", "pdsh", NULL};

static bool is_program(const char *word, const char *const *names) {
    const char *name = tg_path_name(word);
    for (; *names; names++)
        if (tg_text_starts_with(name, *names) &&
            (!name[strlen(*names)] || strcmp(name + strlen(*names), ".exe") == 0))
            return true;
    return false;
}

/* How many words the option at `words` takes up with its value, or 0 if it is none of `names`. */
static int match_option(char *const *words, const char *const *names, const char **value) {
    for (; *names; names++) {
        const char *word = words[0], *name = *names;
        for (; *name && (*word == *name || (*word == '_' && *name == '-')); name++)
            word++;
        if (!*name && (*word == '=' || (!*word && words[1]))) {
            *value = *word ? word + 1 : words[1];
            return *word ? 1 : 2;
        }
    }
    return 0;
}

/* The words after the launcher's name, or NULL. */
static char *const *find_launcher(char *const *command) {
    for (; command && *command && !is_program(*command, spreaders); command++)
        if (is_program(*command, launchers))
            return command + 1;
    return NULL;
}

/* The last one before the script counts. */
static const char *find_option(char *const *words, const char *const *names, const char *otherwise) {
    for (; *words && !tg_text_ends_with(*words, ".py"); words++)
        match_option(words, names, &otherwise);
    return otherwise;
}

/* -1 for anything but a whole number. */
static int read_number(const char *text) {
    size_t digits = text ? strspn(text, "0123456789") : 0;
    return digits && digits < 9 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

/* torchrun takes MIN:MAX too. */
static int read_count(const char *text, bool *is_elastic) {
    char least[16];
    const char *most = strchr(text, ':');
    TG_FORMAT(least, "%.*s", (int)strcspn(text, ":"), text);
    *is_elastic = most && read_number(most + 1) > read_number(least);
    return read_number(least);
}

/* Nobody has asked us to join the nodes, so whatever stands in the way of that must not stop the job. */
static void follow_launcher(tg_launcher *launcher, const char *text, int tasks) {
    bool is_elastic;
    int count = read_count(text, &is_elastic);
    if (count <= 1)
        return;
    if (is_elastic)
        launcher->advice = "give --nnodes one number, and every node the same --dir on a shared file system";
    else if (count > TG_NODES_MAX)
        launcher->advice = "they would have to be 256 at most";
    else if (!launcher->has_folder && tasks != count)
        launcher->advice = "give every node the same --dir, on a file system that they share";
    else
        launcher->count = count;
}

static int count_tasks(tg_variable_lookup *lookup) {
    /* A batch script has SLURM_NTASKS as well, but only srun's tasks have this. */
    int tasks = read_number(lookup("SLURM_STEP_NUM_TASKS"));
    return tasks > 1 ? tasks : 1;
}

const char *tg_launcher_variable(const char *name) {
    return getenv(name);
}

int tg_launcher_tasks(void) {
    return count_tasks(tg_launcher_variable);
}

bool tg_launcher_find(tg_launcher *launcher, char *const *command, tg_variable_lookup *lookup,
                      tg_error *error) {
    char *const *launch_words = find_launcher(command);
    const char *count = launch_words ? find_option(launch_words, count_options, lookup("PET_NNODES")) : NULL;
    int number =
        launch_words ? read_number(find_option(launch_words, number_options, lookup("PET_NODE_RANK"))) : -1;
    int tasks = count_tasks(lookup);
    if (!launcher->count && count)
        follow_launcher(launcher, count, tasks);
    /* Only the static rendezvous reads the number, so with another it may be anything. */
    bool is_static =
        launch_words && strcmp(find_option(launch_words, backend_options, "static"), "static") == 0;
    if (launcher->number == TG_ANY_NODE && launcher->count > 1 && is_static)
        launcher->number = number;
    if (launcher->number == TG_ANY_NODE && launcher->count > 1 && tasks == launcher->count)
        launcher->number = read_number(lookup("SLURM_PROCID"));

    if (!launcher->count && launcher->number > 0)
        return tg_fail(error, TG_ERROR_OTHER, "this is node %d, but of how many? Add --nodes N on every node",
                       launcher->number);
    if (launcher->count > TG_NODES_MAX)
        return tg_fail(error, TG_ERROR_OTHER, "a run can have %d nodes at most, and this one has %d",
                       TG_NODES_MAX, launcher->count);
    if (launcher->count > 0 && launcher->number >= launcher->count)
        return tg_fail(error, TG_ERROR_OTHER, "there is no node %d: the nodes are numbered from 0 to %d",
                       launcher->number, launcher->count - 1);
    if (launcher->count <= 1)
        launcher->count = 0;
    return true;
}

static char *const *pass_placement(char *const *words) {
    const char *value;
    for (int taken = 1; *words && taken; words += taken)
        taken = match_option(words, number_options, &value) + match_option(words, address_options, &value);
    return words;
}

bool tg_launcher_same_command(char *const *one, char *const *other) {
    while (*(one = pass_placement(one)) && *(other = pass_placement(other)) && strcmp(*one, *other) == 0) {
        one++;
        other++;
    }
    return !*one && !*pass_placement(other);
}

uint64_t tg_launcher_hash(char *const *command) {
    uint64_t hash = TG_HASH_START;
    for (; *(command = pass_placement(command)); command++)
        hash = tg_text_hash(hash, *command, strlen(*command) + 1);
    return hash;
}

uint64_t tg_launcher_digest(char *const *command) {
    uint64_t hash = TG_HASH_START;
    for (; *(command = pass_placement(command)); command++)
        for (const char *at = *command; *at; at++)
            if (*at < '0' || *at > '9')
                hash = tg_text_hash(hash, at, 1);
    return hash;
}
