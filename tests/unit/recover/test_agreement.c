#include "check.h"
#include "recover/agreement.h"

enum { MOST = 5, SILENT_AFTER = 10 };

static tg_peer peers[MOST];

/* All are heard, and running the attempt of round 1. */
static tg_peers company_of(int count) {
    memset(peers, 0, sizeof peers);
    for (int node = 0; node < count; node++) {
        peers[node].seen_alive = true;
        peers[node].status.life = 1;
        tg_agreement_adopt(&peers[node].status, true);
    }
    return (tg_peers){.peers = peers, .count = count, .silent_after = SILENT_AFTER};
}

static void end(int node, tg_ending ending, double time) {
    peers[node].status.state = TG_NODE_WAITING;
    peers[node].status.ending = ending;
    peers[node].status.failed = time;
}

static void give_rank(int node, int count, tg_rank_state state) {
    peers[node].status.ranks.world_size = count;
    tg_ranks_add(&peers[node].status.ranks, count - 1 - node)->state = state;
}

static tg_agreement reach(const tg_peers *company) {
    tg_agreement accord;
    CHECK(tg_agreement_reach(company, &accord));
    return accord;
}

static void test_the_first_own_failure_decides_however_early_the_echoes_came(void) {
    tg_peers company = company_of(4);
    end(0, TG_ENDING_ECHO, 1);
    end(1, TG_ENDING_OWN, 9);
    end(2, TG_ENDING_OWN, 8);
    CHECK(!reach(&company).ready);
    end(3, TG_ENDING_FINISHED, 0);
    tg_agreement accord = reach(&company);
    CHECK(accord.ready && !accord.finished && accord.decider == 2 && accord.blamed == 2);
}

static void test_echoes_alone_blame_no_node(void) {
    tg_peers company = company_of(2);
    end(0, TG_ENDING_ECHO, 2);
    end(1, TG_ENDING_ECHO, 1);
    tg_agreement accord = reach(&company);
    CHECK(accord.ready && accord.decider == 1 && accord.blamed == -1);
}

static void test_a_lost_node_is_blamed_and_a_survivor_decides(void) {
    tg_peers company = company_of(3);
    tg_agreement_rejoin(&peers[0].status, 1, true);
    end(1, TG_ENDING_OWN, 1);
    end(2, TG_ENDING_HANG, 1);
    tg_agreement accord = reach(&company);
    CHECK(accord.ready && accord.ending == TG_ENDING_LOST && accord.blamed == 0 && accord.decider == 1);
    end(1, TG_ENDING_LOST, 0);
    end(2, TG_ENDING_LOST, 0);
    CHECK(reach(&company).blamed == -1);
    end(2, TG_ENDING_REFUSED, 0);
    CHECK(reach(&company).decider == 2);
}

static void test_the_odd_rank_of_a_hang_is_found_across_nodes(void) {
    tg_peers company = company_of(3);
    for (int node = 0; node < 3; node++) {
        end(node, node == 2 ? TG_ENDING_CUT : TG_ENDING_HANG, node);
        give_rank(node, 3, node == 2 ? TG_RANK_WORKING : TG_RANK_WAITING);
    }
    tg_agreement accord = reach(&company);
    CHECK(accord.blame.kind == TG_BLAME_STUCK && accord.blame.rank == 0);
    CHECK(accord.blamed == 2 && accord.decider == 2);
    give_rank(2, 3, TG_RANK_WAITING);
    CHECK(reach(&company).blamed == -1);
}

static void test_a_hang_needs_every_node_that_can_be_heard(void) {
    tg_peers company = company_of(3);
    peers[1].status.overdue = true;
    CHECK(tg_agreement_objector(&company) == 2);
    peers[2].silence = 100;
    CHECK(tg_agreement_objector(&company) == -1);
    peers[2].status.phase = TG_PHASE_SAVE;
    CHECK(tg_agreement_objector(&company) == 2);
    end(2, TG_ENDING_FINISHED, 0);
    CHECK(tg_agreement_objector(&company) == -1);
}

static void test_only_a_nodes_own_word_ends_our_job(void) {
    tg_peers company = company_of(3);
    int node = -1;
    peers[1].silence = 1e6;
    end(2, TG_ENDING_FINISHED, 0);
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_NONE);
    peers[1].status.stopping = true; /* and it was killed long ago */
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_NONE);
    end(2, TG_ENDING_ECHO, 0);
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_SUSPECT);
    end(2, TG_ENDING_OWN, 0);
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_END && node == 2);
    peers[1].silence = 0;
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_STOP && node == 1);
    tg_agreement_adopt(&peers[0].status, true);
    CHECK(tg_agreement_react(&company, &node) == TG_REACTION_NONE);
}

static void test_another_attempt_needs_all_nodes_but_an_ending_only_the_decider(void) {
    tg_peers company = company_of(2);
    end(0, TG_ENDING_OWN, 1);
    end(1, TG_ENDING_ECHO, 2);
    peers[1].seen_alive = false;
    CHECK(!reach(&company).ready && tg_agreement_standing(&company, 1) == TG_STANDING_MISSING);
    peers[0].status.stopping = true;
    CHECK(reach(&company).ready);
}

/* Nodes that run, fail, freeze, die and come back at random, and see each other's posts late. */
typedef struct {
    tg_peer view[MOST]; /* its own entry is its post */
    bool alive, has_job, restoring;
    int frozen; /* for so many more turns; its job runs on */
} simulated;

static struct {
    simulated nodes[MOST];
    tg_node_status folder[MOST];
    int count, round;
    bool started; /* the newest decision was to start an attempt */
    int restarts, stops;
} world;

static void come_back(int number) {
    simulated *node = memset(&world.nodes[number], 0, sizeof *node);
    for (int other = 0; other < world.count; other++)
        node->view[other].status = world.folder[other];
    node->view[number].status.life++;
    tg_agreement_rejoin(&node->view[number].status, world.round, world.started);
    node->alive = true;
}

static void trade(int number, uint64_t *seed) {
    simulated *node = &world.nodes[number];
    node->view[number].status.beat++;
    world.folder[number] = node->view[number].status;
    for (int other = 0; other < world.count; other++) {
        tg_peer *peer = &node->view[other];
        const tg_node_status *status = &world.folder[other];
        peer->silence++;
        if (other != number && check_random(seed, 3) &&
            (status->life != peer->status.life || status->beat != peer->status.beat)) {
            peer->status = *status;
            peer->seen_alive = true;
            peer->silence = 0;
        }
    }
}

static void check_alone_with_the_store(int number) {
    for (int other = 0; other < world.count; other++)
        CHECK(!world.nodes[other].has_job && (other == number || !world.nodes[other].restoring));
}

static void claim(int round, bool starts) {
    if (round != world.round + 1)
        return;
    world.round++;
    world.started = starts;
    world.restarts += starts;
    world.stops += !starts;
}

static void end_job(simulated *node, tg_node_status *status, tg_ending ending, uint64_t *seed) {
    node->has_job = false;
    status->state = TG_NODE_WAITING;
    status->ending = ending;
    status->failed = check_random(seed, 3);
}

static void act(int number, uint64_t *seed) {
    simulated *node = &world.nodes[number];
    tg_node_status *status = &node->view[number].status;
    tg_peers company = {node->view, world.count, number, SILENT_AFTER};
    int cause;
    if (node->has_job) {
        if (!check_random(seed, 30))
            end_job(node, status, TG_ENDING_FINISHED + check_random(seed, TG_ENDING_OWN), seed);
        else if (world.round > status->round || tg_agreement_react(&company, &cause) >= TG_REACTION_END)
            end_job(node, status, TG_ENDING_CUT, seed);
    } else if (node->restoring) {
        check_alone_with_the_store(number);
        if (!(node->restoring = check_random(seed, 4)))
            claim(status->round + 1, true);
    } else if (world.round > status->round) {
        bool starts = world.round == status->round + 1 && world.started;
        tg_agreement_adopt(status, starts);
        for (int other = 0; starts && other < world.count; other++)
            CHECK(!world.nodes[other].restoring &&
                  (!world.nodes[other].has_job ||
                   world.nodes[other].view[other].status.round == status->round));
        node->has_job = starts;
        if (!starts) {
            node->alive = false;
            status->state = TG_NODE_LEFT;
            world.folder[number] = *status;
        }
    } else {
        tg_agreement accord = reach(&company);
        node->restoring = accord.ready && accord.decider == number;
        if (!accord.ready && !check_random(seed, 400)) /* it gives up waiting */
            claim(status->round + 1, false);
    }
}

static void turn(uint64_t *seed, bool with_trouble) {
    int number = (int)check_random(seed, (uint32_t)world.count);
    simulated *node = &world.nodes[number];
    if (!node->alive) {
        if (!with_trouble || !check_random(seed, 15))
            come_back(number);
    } else if (node->frozen) {
        node->frozen--;
    } else if (with_trouble && !check_random(seed, 100)) {
        node->alive = node->has_job = node->restoring = false;
    } else if (with_trouble && !check_random(seed, 150)) {
        node->frozen = (int)check_random(seed, 6 * SILENT_AFTER);
    } else if (check_random(seed, 2)) {
        trade(number, seed);
    } else {
        act(number, seed);
    }
}

static void test_nodes_that_die_at_random_never_share_the_store_and_always_go_on(void) {
    int restarts = 0, stops = 0;
    for (uint64_t first = 1; first <= 40; first++) {
        uint64_t seed = first;
        memset(&world, 0, sizeof world);
        world.count = 2 + (int)(first % (MOST - 1));
        for (int i = 0; i < 8000; i++)
            turn(&seed, true);
        restarts += world.restarts;
        stops += world.stops;
        for (int i = 0, before = world.restarts; world.restarts < before + 2; i++) {
            CHECK(i < 20000);
            turn(&seed, false);
        }
    }
    CHECK(restarts > 200 && stops > 20);
}

int main(void) {
    RUN(test_the_first_own_failure_decides_however_early_the_echoes_came);
    RUN(test_echoes_alone_blame_no_node);
    RUN(test_a_lost_node_is_blamed_and_a_survivor_decides);
    RUN(test_the_odd_rank_of_a_hang_is_found_across_nodes);
    RUN(test_a_hang_needs_every_node_that_can_be_heard);
    RUN(test_only_a_nodes_own_word_ends_our_job);
    RUN(test_another_attempt_needs_all_nodes_but_an_ending_only_the_decider);
    RUN(test_nodes_that_die_at_random_never_share_the_store_and_always_go_on);
    return 0;
}
