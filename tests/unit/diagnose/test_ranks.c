/* Silent ranks and slow ones, and what is made of the blame. */
#include <math.h>

#include "diagnose/blame.h"
#include "explain.h"
#include "journal/ranks.h"
#include "recover/plan.h"
#include "watch/straggler.h"

static tg_ranks ranks;
static tg_blame blame;

/* A letter for each rank: a capital waits in a collective, and equal letters are in the same place. */
static int compare(const char *places, int world_size) {
    memset(&ranks, 0, sizeof ranks);
    for (int i = 0; places[i]; i++) {
        tg_rank *rank = tg_ranks_add(&ranks, i);
        rank->state = places[i] <= 'Z' ? TG_RANK_WAITING : TG_RANK_WORKING;
        rank->stack = (uint64_t)places[i];
        TG_FORMAT(rank->words, "at %c", places[i]);
    }
    tg_blame_compare(ranks.all, ranks.count, world_size, &blame);
    return tg_blame_rank(&blame);
}

static void test_the_odd_one_out_is_named_and_none_is_invented(void) {
    CHECK(compare("AAAbAAAA", 8) == 3);
    CHECK_TEXT(blame.words,
               "ranks 0-2,4-7 waited in a collective, which rank 3 had not entered; rank 3 was at b");
    CHECK(compare("bA", 2) == 0 && compare("baa", 3) == 0 && compare("AAB", 3) == 2);
    CHECK(compare("AbbA", 4) == TG_NO_RANK);
    CHECK_CONTAINS(blame.words, "ranks 1-2 had not entered");
    const char *const alike[] = {"AA", "AB", "ab", "aaa", "abc", "aabb"};
    for (size_t i = 0; i < TG_COUNT(alike); i++) {
        CHECK(compare(alike[i], (int)strlen(alike[i])) == TG_NO_RANK);
        CHECK_CONTAINS(blame.words, "no rank stands out");
    }
    CHECK(compare("BAA", 6) == TG_NO_RANK);
    CHECK_CONTAINS(blame.words, "on this machine");
    compare("ab", 2);
    ranks.all[1].state = TG_RANK_FINISHED;
    tg_blame_compare(ranks.all, 2, 2, &blame);
    CHECK(blame.kind == TG_BLAME_STUCK && blame.rank == 0);
}

static void test_only_different_calls_at_the_same_turn_are_a_mismatch(void) {
    compare("AAA", 3);
    for (int i = 0; i < 3; i++)
        ranks.all[i].collective = (tg_collective){.number = 9, .operation = "all_reduce", .sizes = "[4]"};
    ranks.all[0].collective = (tg_collective){.number = 9, .operation = "barrier", .group = "2"};
    tg_blame_compare(ranks.all, 3, 3, &blame);
    CHECK(blame.kind == TG_BLAME_NONE);
    ranks.all[0].collective = (tg_collective){.number = 9, .operation = "all_reduce", .sizes = "[5]"};
    tg_blame_compare(ranks.all, 3, 3, &blame);
    CHECK(blame.kind == TG_BLAME_MISMATCH && blame.rank == 0);
    CHECK_TEXT(blame.words,
               "rank 0 entered all_reduce #9 on [5], but ranks 1-2 entered all_reduce #9 on [4]");
    tg_blame_compare(ranks.all, 2, 2, &blame);
    CHECK(blame.kind == TG_BLAME_MISMATCH && blame.rank == TG_NO_RANK);
}

static void test_a_long_list_of_ranks_says_that_it_is_cut(void) {
    tg_rank_list list = {0};
    for (int rank = 0; rank <= 4000; rank += 2)
        tg_rank_list_add(&list, rank);
    CHECK_CONTAINS(tg_rank_list_text(&list), "ranks 0,2,4,");
    CHECK_CONTAINS(list.text, ",...,4000");
}

typedef struct {
    int count;
    double step_seconds, noise; /* each rank's delay in each step is up to this share of a step */
    double delay, spell;        /* of one rank, as a share of a step; after `spell` seconds it is another's */
} simulation;

/* An hour. Returns the first straggler that is reported, and when. */
static tg_straggler simulate(simulation job, uint64_t seed, double *when) {
    static tg_straggling state;
    memset(&state, 0, sizeof state);
    const int32_t numbers[] = {10, 11, 12, 13, 14, 15, 16, 17};
    tg_straggler found = {0};
    int64_t step = 0;
    for (*when = 1; *when < 3600 && found.share <= 0;) {
        tg_arrival arrivals[TG_COUNT(numbers)];
        int slow = job.spell > 0 ? (int)(*when / job.spell) % job.count : 1;
        double last = 0;
        step++;
        for (int i = 0; i < job.count; i++) {
            double delay = job.noise * pow(check_random(&seed, 1000) / 1000.0, 2) + (i == slow) * job.delay;
            arrivals[i] = (tg_arrival){step, *when, *when + job.step_seconds * (0.3 + delay)};
            last = fmax(last, arrivals[i].backward);
        }
        tg_straggling_add(&state, arrivals, numbers, job.count, &found);
        *when = last + 0.7 * job.step_seconds;
    }
    return found;
}

static void test_a_persistent_straggler_is_found_within_minutes(void) {
    for (int count = 2; count <= 8; count *= 2) {
        double when = 0;
        tg_straggler found = simulate((simulation){count, 0.2, 0.2, 0.6, 0}, 1, &when);
        CHECK(found.rank == 11 && when > 60 && when < 180);
        CHECK(fabs(found.seconds - 0.12) < 0.02 && found.share > 0.3 && found.share < 0.45);
    }
}

static void test_noise_a_busy_machine_and_small_delays_make_no_straggler(void) {
    const simulation healthy[] = {
        {2, 0.1, 3, 0, 0},    {8, 0.5, 10, 0, 0},   {2, 2, 1, 0, 0}, /* noise */
        {2, 0.1, 0.2, 2, 30}, {4, 0.1, 0.2, 2, 45}, /* a neighbour that moves from core to core */
        {2, 0.2, 0, 0.1, 0},  {2, 0.004, 0, 1, 0},  /* a tenth of a step; a time slice */
    };
    double when;
    for (size_t i = 0; i < TG_COUNT(healthy); i++)
        for (uint64_t seed = 1; seed <= (healthy[i].noise > 0 ? 5 : 1); seed++)
            CHECK(simulate(healthy[i], seed, &when).share <= 0);
}

static const char peers_log[] =
    "[rank0]: Traceback (most recent call last):\n"
    "[rank0]: RuntimeError: Timed out waiting 1500ms for recv operation to complete\n"
    "[rank2]: torch.distributed.DistNetworkError: No route to host\n"
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
    "  traceback : Signal 15 (SIGTERM) received by PID 7\n";

static void test_the_verdict_and_the_fingerprint_follow_the_blamed_rank(void) {
    static tg_outcome outcome = {.ended = TG_ENDED_CRASH,
                                 .exit = {TG_EXIT_KILLED, 1, "SIGKILL (killed)"},
                                 .readings = {.oom_counted = true, .oom_in_group = true, .oom_kills = 1},
                                 .blame = {.kind = TG_BLAME_OWN, .rank = 1, .exit_code = 137}};
    const tg_verdict *verdict = explain(peers_log, &outcome);
    CHECK_CAUSE(verdict, "resource.host-memory");
    CHECK(verdict->has_rank && verdict->rank == 1);
    uint64_t killed = tg_recover_fingerprint(&outcome);
    outcome.blame.rank = 3;
    CHECK(tg_recover_fingerprint(&outcome) == killed);
    outcome.blame.exit_code = 3;
    CHECK(tg_recover_fingerprint(&outcome) != killed);
}

static void test_a_log_alone_names_a_rank_only_for_an_error_of_its_own(void) {
    CHECK(!explain("[rank0]: RuntimeError: Connection closed by peer\n", NULL)->has_rank);
    const tg_verdict *verdict =
        explain("[rank0]: RuntimeError: CUDA out of memory. Tried to allocate 2 GiB\n", NULL);
    CHECK(verdict->has_rank && verdict->rank == 0);
}

static void test_journaled_ranks_come_back(void) {
    static tg_ranks read;
    json_t *record =
        json_loads("{\"world_size\":9, \"straggler\":{\"rank\":5,\"seconds\":0.5,\"share\":0.25},"
                   "\"ranks\":[[4,6,70,\"step\",\"working\"], [7,7,69,\"data\",\"waiting\","
                   "{\"stack\":\"0xff\",\"collective\":3,\"operation\":\"barrier\"}]]}",
                   0, NULL);
    memset(&ranks, 0, sizeof ranks);
    tg_journal_read_ranks(record, &ranks);
    CHECK(ranks.count == 4 && ranks.world_size == 9 && ranks.straggler.rank == 5 && ranks.all[2].step == 70);
    for (int in_full = 0; in_full < 2; in_full++) {
        tg_journal_write_ranks(record, &ranks, in_full);
        CHECK(json_array_size(json_object_get(record, "ranks")) == (in_full ? 4u : 2u));
        tg_journal_read_ranks(record, &read);
        const tg_rank *last = &read.all[3];
        CHECK(last->rank == 7 && last->state == TG_RANK_WAITING && last->phase == TG_PHASE_DATA);
        CHECK(last->stack == (in_full ? 0xffu : 0) && last->collective.number == (in_full ? 3 : 0));
    }
    json_decref(record);
}

int main(void) {
    RUN(test_the_odd_one_out_is_named_and_none_is_invented);
    RUN(test_only_different_calls_at_the_same_turn_are_a_mismatch);
    RUN(test_a_long_list_of_ranks_says_that_it_is_cut);
    RUN(test_a_persistent_straggler_is_found_within_minutes);
    RUN(test_noise_a_busy_machine_and_small_delays_make_no_straggler);
    RUN(test_the_verdict_and_the_fingerprint_follow_the_blamed_rank);
    RUN(test_a_log_alone_names_a_rank_only_for_an_error_of_its_own);
    RUN(test_journaled_ranks_come_back);
    return 0;
}
