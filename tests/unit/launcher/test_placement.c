#include "base/words.h"
#include "check.h"
#include "launcher/options.h"

static char **variables;
static tg_error error;

static const char *lookup(const char *name) {
    for (char **variable = variables; variable && *variable; variable++)
        if (tg_text_starts_with(*variable, name) && (*variable)[strlen(name)] == '=')
            return *variable + strlen(name) + 1;
    return NULL;
}

/* "1 of 2", "any of 2", "alone", the advice, or the error. */
static const char *place_as(tg_launcher given, const char *environment, const char *line) {
    static char answer[32];
    char **command = NULL;
    CHECK(tg_words_split(&variables, environment, NULL) && tg_words_split(&command, line, NULL));
    bool ok = tg_launcher_find(&given, command, lookup, &error);
    tg_words_free(&variables);
    tg_words_free(&command);
    TG_FORMAT(answer, "%s of %d", given.number == TG_ANY_NODE ? "any" : tg_text_count(given.number).text,
              given.count);
    return !ok ? error.text : given.count ? answer : given.advice ? given.advice : "alone";
}

static const char *place(const char *environment, const char *line) {
    return place_as((tg_launcher){.number = TG_ANY_NODE, .has_folder = true}, environment, line);
}

static void test_launchers_say_which_node_this_is(void) {
    CHECK_TEXT(place("", "torchrun --nnodes 2 --node-rank 1 --master-addr a train.py"), "1 of 2");
    CHECK_TEXT(place("", "/env/bin/torchrun --nnodes=4 --node_rank=3 train.py"), "3 of 4");
    CHECK_TEXT(place("", "python -m torch.distributed.run --nnodes 2:2 --node-rank 0 train.py"), "0 of 2");
    CHECK_TEXT(place("", "uv run accelerate launch --num_machines 3 --machine_rank 2 train.py"), "2 of 3");
    CHECK_TEXT(place("PET_NNODES=2 PET_NODE_RANK=1", "torchrun train.py"), "1 of 2");
    CHECK_TEXT(place("", "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint a:1 train.py"), "any of 2");
    CHECK_TEXT(place("", "torchrun --nnodes 2 --rdzv_backend=c10d --node-rank 0 train.py"), "any of 2");
}

static void test_one_machine_is_not_taken_for_several(void) {
    CHECK_TEXT(place("", "python train.py --nnodes 2 --node-rank 1"), "alone");
    CHECK_TEXT(place("", "torchrun --nproc-per-node 8 train.py --nnodes 2"), "alone");
    CHECK_TEXT(place("", "torchrun --nnodes 1:4 train.py"), "alone");
    CHECK_TEXT(place("", "torchrun --nnodes"), "alone");
    CHECK_TEXT(place("SLURM_NNODES=2 SLURM_NTASKS=2 SLURM_PROCID=0", "srun torchrun --nnodes 2 a.py"),
               "alone");
    CHECK_TEXT(place("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1", "torchrun --nnodes 1 train.py"), "alone");
    CHECK_TEXT(place_as((tg_launcher){.count = 1, .number = TG_ANY_NODE}, "",
                        "torchrun --nnodes 2 --node-rank 1 a.py"),
               "alone");
}

static void test_sruns_tasks_are_nodes_only_under_a_launcher_or_when_the_user_says_so(void) {
    const char *task = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2";
    tg_launcher unasked = {.number = TG_ANY_NODE};
    CHECK_TEXT(place(task, "python train.py"), "alone");
    CHECK_TEXT(place(task, "torchrun --nproc-per-node 2 train.py"), "alone");
    CHECK_TEXT(place_as(unasked, task, "torchrun --nnodes 4 --rdzv-backend c10d train.py"), "2 of 4");
    CHECK_TEXT(place_as((tg_launcher){.count = 4, .number = TG_ANY_NODE}, task, "python a.py"), "2 of 4");
    CHECK_TEXT(place_as((tg_launcher){.count = 3, .number = 1}, task, "./train.sh"), "1 of 3");
}

static void test_a_launchers_node_that_cannot_join_the_others_runs_alone(void) {
    tg_launcher unasked = {.number = TG_ANY_NODE};
    CHECK_CONTAINS(place_as(unasked, "", "torchrun --nnodes 2 --node-rank 1 a.py"), "the same --dir");
    CHECK_CONTAINS(place("", "torchrun --nnodes 2:4 --node-rank 1 train.py"), "--nnodes one number");
    CHECK_CONTAINS(place("", "torchrun --nnodes 1000 train.py"), "would have to be 256");
    CHECK_TEXT(place("", "accelerate launch --machine_rank 1 train.py"), "alone");
}

static void test_a_place_that_cannot_be_is_refused(void) {
    CHECK_CONTAINS(place("", "torchrun --nnodes 2 --node-rank 2 train.py"), "there is no node 2");
    CHECK_CONTAINS(place_as((tg_launcher){.count = 1000}, "", "./train.sh"), "256 nodes at most");
    CHECK_CONTAINS(place_as((tg_launcher){.number = 1}, "", "./train.sh"), "Add --nodes N");
}

static void check_alike(const char *first, const char *second, bool same, bool same_digest) {
    char **one = NULL, **other = NULL;
    CHECK(tg_words_split(&one, first, NULL) && tg_words_split(&other, second, NULL));
    CHECK(tg_launcher_same_command(one, other) == same && tg_launcher_same_command(other, one) == same);
    CHECK((tg_launcher_digest(one) == tg_launcher_digest(other)) == same_digest);
    tg_words_free(&one);
    tg_words_free(&other);
}

static void test_commands_that_differ_only_in_their_place_are_one_run(void) {
    check_alike("torchrun --node-rank 0 --master-addr localhost a.py",
                "torchrun --master_addr=n1 --node_rank=1 a.py", true, true);
    check_alike("torchrun a.py --node-rank 1", "torchrun a.py", true, true);
    check_alike("./train.sh 0", "./train.sh 11", false, true);
    check_alike("torchrun a.py", "torchrun b.py", false, false);
    check_alike("torchrun a.py", "torchrun a.py --fast", false, false);
}

int main(void) {
    RUN(test_launchers_say_which_node_this_is);
    RUN(test_one_machine_is_not_taken_for_several);
    RUN(test_sruns_tasks_are_nodes_only_under_a_launcher_or_when_the_user_says_so);
    RUN(test_a_launchers_node_that_cannot_join_the_others_runs_alone);
    RUN(test_a_place_that_cannot_be_is_refused);
    RUN(test_commands_that_differ_only_in_their_place_are_one_run);
    return 0;
}
