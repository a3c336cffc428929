/* From what ranks and their launcher do, in some order, to the blame. */
#include "check.h"
#include "diagnose/blame.h"
#include "watch/roster.h"

static const tg_exit killed = {.kind = TG_EXIT_KILLED, .code = 137, .words = "SIGKILL (killed)"},
                     terminated = {.kind = TG_EXIT_STOPPED, .code = 143, .words = "SIGTERM"},
                     failed = {.kind = TG_EXIT_CODE, .code = 1, .words = "exit code 1"};
static const char lost[] = "RuntimeError: [gloo/transport/tcp/pair.cc:9] Connection closed by peer [::1]:5",
                  timed_out[] = "RuntimeError: Timed out waiting 1500ms for recv operation to complete";

static tg_roster roster;
static tg_ranks ranks;
static tg_progress slots[8];
static double now;

static void see(int rank) {
    slots[rank].beats++;
    tg_roster_see(&roster, &slots[rank], ++now);
}

static void launch(int count, int first_pid) {
    for (int rank = 0; rank < count; rank++) {
        slots[rank] = (tg_progress){.process = {first_pid + rank, (uint64_t)first_pid},
                                    .rank = rank,
                                    .world_size = count,
                                    .joined = 1,
                                    .phase = TG_PHASE_STEP,
                                    .step = 7,
                                    .steps = 7};
        see(rank);
    }
}

static void begin(int count) {
    memset(&roster, 0, sizeof roster);
    launch(count, 100);
}

static void leave(int rank, int code) {
    slots[rank].phase = TG_PHASE_EXIT;
    slots[rank].exit_code = code;
    see(rank);
}

static void report(int rank, int64_t pid, const char *title, int64_t fault_code) {
    static tg_event event;
    event = (tg_event){.kind = title ? TG_EVENT_EXCEPTION : TG_EVENT_FAULT,
                       .rank = rank,
                       .pid = pid,
                       .step = slots[rank].step,
                       .time = ++now,
                       .fault = {.pid = title ? 0 : pid, .code = fault_code}};
    TG_FORMAT(event.title, "%s", title ? title : "");
    tg_roster_fail(&roster, &event, tg_blame_read_exception(event.title));
}

static void raise_in(int rank, const char *title) {
    report(rank, slots[rank].process.pid, title, 0);
    leave(rank, 1);
}

static void end_at(int rank, const tg_exit *exit, double time) {
    tg_roster_end(&roster, tg_roster_find(&roster, slots[rank].process.pid), exit, time);
}

static void end(int rank, const tg_exit *exit) {
    end_at(rank, exit, ++now);
}

static void wait_in_collective(int rank) {
    tg_roster_sight(&roster, &(tg_rank_sight){.pid = slots[rank].process.pid, .waiting = true});
}

static bool blames(tg_blame_kind kind, int rank) {
    tg_blame blame;
    tg_roster_list(&roster, &ranks);
    tg_blame_compare(ranks.all, ranks.count, ranks.world_size, &blame);
    return blame.kind == kind && blame.rank == rank;
}

static void test_a_killed_rank_is_blamed_though_its_peer_speaks_first(void) {
    begin(3);
    raise_in(0, lost);
    end(2, NULL);
    end(2, &killed);
    end(0, &failed);
    end(1, &terminated);
    CHECK(blames(TG_BLAME_OWN, 2));
    CHECK(ranks.all[0].state == TG_RANK_LOST_PEER && ranks.all[1].state == TG_RANK_WORKING);
    CHECK_TEXT(ranks.all[2].words, "SIGKILL (killed)");
}

static void test_the_launchers_signal_is_no_failure_even_when_found_in_the_same_look(void) {
    begin(2);
    end_at(0, &terminated, now + 1);
    end_at(1, &killed, now + 1);
    CHECK(blames(TG_BLAME_OWN, 1));
    begin(2);
    end(1, &terminated); /* but this one came from elsewhere */
    raise_in(0, lost);
    CHECK(blames(TG_BLAME_OWN, 1));
}

static void test_a_timeout_blames_the_absent_rank_whatever_that_makes_of_the_launchers_signal(void) {
    begin(2);
    raise_in(0, timed_out);
    end(0, &failed);
    raise_in(1, "SignalException: got 15");
    end(1, &killed);
    CHECK(blames(TG_BLAME_STUCK, 1));
}

static void test_an_abort_is_a_timeout_only_after_a_long_wait_in_a_collective(void) {
    for (int seconds = 1; seconds <= 600; seconds += 599) {
        begin(2);
        wait_in_collective(0);
        now += seconds;
        report(0, 100, NULL, 134);
        CHECK(seconds == 1 ? blames(TG_BLAME_OWN, 0) : blames(TG_BLAME_STUCK, 1));
    }
}

static void test_a_ranks_own_network_or_memory_error_is_no_echo(void) {
    CHECK(tg_blame_read_exception("ConnectionResetError: [Errno 104] Connection reset by peer") ==
          TG_RANK_FAILED);
    CHECK(tg_blame_read_exception("DistBackendError: NCCL error: CUDA error: out of memory") ==
          TG_RANK_FAILED);
    CHECK(tg_blame_read_exception("DistBackendError: NCCL communicator was aborted") == TG_RANK_LOST_PEER);
    begin(2);
    raise_in(1, lost);
    raise_in(0, lost);
    CHECK(blames(TG_BLAME_ECHO, 1));
}

static void test_what_a_rank_starts_is_not_the_rank(void) {
    begin(2);
    tg_progress child = {.process = {500, 200}, .rank = 0, .world_size = 2};
    tg_roster_see(&roster, &child, ++now);
    report(0, 500, "ImportError: no such module", 0);
    report(0, 500, NULL, 139);
    CHECK(!tg_roster_find(&roster, 500) && !tg_roster_has_failure(&roster));
    raise_in(0, "RuntimeError: DataLoader worker (pid 500) is killed by signal");
    CHECK(tg_roster_find(&roster, 100)->fault.pid == 500);
    end(0, &failed);
    tg_roster_see(&roster, &child, ++now); /* an orphan now */
    CHECK(blames(TG_BLAME_OWN, 0));
}

static void test_a_failure_that_was_survived_is_forgotten(void) {
    begin(2);
    report(1, 101, "RuntimeError: caught around destroy_process_group", 0);
    slots[1].step++;
    see(1);
    CHECK(!tg_roster_has_failure(&roster));
    end(1, &killed);
    end(0, &terminated);
    launch(1, 200); /* the script tries again */
    wait_in_collective(0);
    CHECK(!tg_roster_is_stranded(&roster) && roster.count == 1);
}

static void test_ranks_are_stranded_only_when_none_of_them_works_on(void) {
    begin(3);
    wait_in_collective(0);
    wait_in_collective(1);
    CHECK(!tg_roster_is_stranded(&roster));
    see(1);
    end(2, NULL);
    CHECK(!tg_roster_is_stranded(&roster));
    wait_in_collective(1);
    CHECK(tg_roster_is_stranded(&roster));
    roster.closed = true;
    end(0, &killed);
    CHECK(blames(TG_BLAME_OWN, 2) && ranks.all[0].state == TG_RANK_WAITING);
}

static void test_a_rank_that_caught_its_exception_strands_nobody(void) {
    begin(2);
    report(1, 101, "OutOfMemoryError: caught around destroy_process_group", 0);
    wait_in_collective(0);
    CHECK(!tg_roster_is_stranded(&roster));
    wait_in_collective(1); /* that call blocks */
    CHECK(tg_roster_is_stranded(&roster));
    slots[1].joined++;
    see(1);
    CHECK(!tg_roster_has_failure(&roster));
}

static void test_a_sweep_outlives_a_failed_launch(void) {
    begin(2);
    end(1, &killed);
    wait_in_collective(0);
    tg_roster_find(&roster, 101)->reported = true;
    CHECK(!tg_roster_is_stranded(&roster));

    begin(1);
    end(0, &killed);
    slots[1] = (tg_progress){.process = {201, 200}, .rank = 1, .world_size = 2, .joined = 1};
    see(1);
    wait_in_collective(1); /* for a new rank 0 that is slow to start */
    CHECK(!tg_roster_is_stranded(&roster));
}

static void test_a_trainer_is_not_blamed_for_a_script_that_failed_before_it(void) {
    memset(&roster, 0, sizeof roster);
    slots[0] = (tg_progress){.process = {100, 100}, .world_size = 1};
    leave(0, 1);
    end(0, &failed);
    slots[0] = (tg_progress){.process = {200, 200}, .world_size = 1, .steps = 1};
    see(0);
    CHECK(blames(TG_BLAME_NONE, TG_NO_RANK));
}

static void test_a_rank_that_finishes_early_is_blamed_only_if_it_is_missed(void) {
    begin(2);
    leave(1, 0);
    end(1, NULL);
    CHECK(blames(TG_BLAME_NONE, TG_NO_RANK) && !tg_roster_has_failure(&roster));
    raise_in(0, lost);
    CHECK(blames(TG_BLAME_LEFT, 1));
}

static void test_a_rank_that_saves_or_works_on_sets_the_jobs_phase(void) {
    begin(2);
    leave(1, 0);
    CHECK(tg_roster_phase(&roster, TG_PHASE_EXIT) == TG_PHASE_STEP);
    slots[0].phase = TG_PHASE_SAVE;
    see(0);
    CHECK(tg_roster_phase(&roster, TG_PHASE_BETWEEN) == TG_PHASE_SAVE);
}

int main(void) {
    RUN(test_a_killed_rank_is_blamed_though_its_peer_speaks_first);
    RUN(test_the_launchers_signal_is_no_failure_even_when_found_in_the_same_look);
    RUN(test_a_timeout_blames_the_absent_rank_whatever_that_makes_of_the_launchers_signal);
    RUN(test_an_abort_is_a_timeout_only_after_a_long_wait_in_a_collective);
    RUN(test_a_ranks_own_network_or_memory_error_is_no_echo);
    RUN(test_what_a_rank_starts_is_not_the_rank);
    RUN(test_a_failure_that_was_survived_is_forgotten);
    RUN(test_ranks_are_stranded_only_when_none_of_them_works_on);
    RUN(test_a_rank_that_caught_its_exception_strands_nobody);
    RUN(test_a_sweep_outlives_a_failed_launch);
    RUN(test_a_trainer_is_not_blamed_for_a_script_that_failed_before_it);
    RUN(test_a_rank_that_finishes_early_is_blamed_only_if_it_is_missed);
    RUN(test_a_rank_that_saves_or_works_on_sets_the_jobs_phase);
    return 0;
}
