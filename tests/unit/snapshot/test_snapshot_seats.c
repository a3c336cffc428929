#include "channel/snapshot_seats.h"
#include "check.h"

static bool take(tg_snapshot_seats *seats, int rank, int ranks, int64_t step, uint64_t buffer) {
    return tg_snapshot_seats_reach(seats, rank, ranks, step, true) &&
           tg_snapshot_seats_sit(seats, rank, ranks, step, buffer, 0);
}

static void test_the_last_of_all_ranks_makes_a_round_whole(void) {
    tg_snapshot_seats seats = {0};
    for (int rank = TG_SNAPSHOT_SEATS; rank-- > 0;)
        CHECK(take(&seats, rank, TG_SNAPSHOT_SEATS, 8, 0) == (rank == 0));
    CHECK(!tg_snapshot_seats_reach(&seats, 5, TG_SNAPSHOT_SEATS, 9, true));
    tg_snapshot_seats_clear(&seats);
    CHECK(tg_snapshot_seats_reach(&seats, 5, TG_SNAPSHOT_SEATS, 10, true));
}

static void test_a_rank_that_is_ahead_keeps_its_part_for_one_that_lags(void) {
    tg_snapshot_seats seats = {0};
    CHECK(!take(&seats, 0, 2, 16, 0));
    CHECK(!tg_snapshot_seats_reach(&seats, 0, 2, 24, true));
    CHECK(!tg_snapshot_seats_reach(&seats, 1, 2, 8, true));
    CHECK(take(&seats, 1, 2, 16, 0));
}

static void test_parts_in_two_buffers_make_no_round(void) {
    tg_snapshot_seats seats = {0};
    CHECK(!take(&seats, 0, 2, 1, 2) && !take(&seats, 1, 2, 1, 4));
    int whole = 0;
    for (int64_t step = 2; step < 5; step++)
        for (int rank = 0; rank < 2 && !whole; rank++)
            whole += take(&seats, rank, 2, step, 4);
    CHECK(whole == 1);
}

/* Ranks drift apart, and now and then want no part or fail to make one. */
static void test_a_whole_round_always_has_parts_of_one_step(void) {
    enum { RANKS = 3 };
    tg_snapshot_seats seats = {0};
    int64_t steps[RANKS] = {0}, parts[RANKS] = {0};
    bool filling[RANKS] = {false};
    int rounds = 0;
    uint64_t random = 1;
    for (int move = 0; move < 100000; move++) {
        int rank = (int)check_random(&random, RANKS);
        bool slips = check_random(&random, 10) == 0;
        if (!filling[rank]) {
            if ((filling[rank] = tg_snapshot_seats_reach(&seats, rank, RANKS, ++steps[rank], !slips)))
                parts[rank] = -1;
            continue;
        }
        filling[rank] = false;
        parts[rank] = slips ? -1 : steps[rank];
        if (slips) {
            tg_snapshot_seats_pass(&seats, rank, steps[rank]);
        } else if (tg_snapshot_seats_sit(&seats, rank, RANKS, steps[rank], 0, 0)) {
            CHECK(parts[0] == steps[rank] && parts[1] == steps[rank] && parts[2] == steps[rank]);
            tg_snapshot_seats_clear(&seats);
            rounds++;
        }
    }
    CHECK(rounds > 20);
}

int main(void) {
    RUN(test_the_last_of_all_ranks_makes_a_round_whole);
    RUN(test_a_rank_that_is_ahead_keeps_its_part_for_one_that_lags);
    RUN(test_parts_in_two_buffers_make_no_round);
    RUN(test_a_whole_round_always_has_parts_of_one_step);
    return 0;
}
