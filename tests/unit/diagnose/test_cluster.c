/* The test of whether crashes cluster on a core, by cases and by simulation. The simulation prints the
 * figures of docs/benchmarks.md. */
#include <math.h>

#include "check.h"
#include "diagnose/cluster.h"
#include "watch/core_sightings.h"

enum { CORES = 24, PERFORMANCE_CORES = 8, HISTORIES = 1000, CRASHES = 40 };
enum { FAVOURED = 8, ALSO_FAVOURED = 10, ORDINARY = 4, NO_CORE = -1 };

static tg_cores cores;
static int first_cpus[CORES];

/* Newest first, so it fills from the end. */
static tg_past_failure stored[TG_HOST_HISTORY_FAILURES];
static int count;

/* As an i9-14900K: eight cores of two threads, and sixteen of one. */
static void make_machine(void) {
    for (int cpu = 0, found = 0; cpu < CORES + PERFORMANCE_CORES; cpu++) {
        bool is_fast = cpu < 2 * PERFORMANCE_CORES;
        cores.cpus[cpu].core = (int16_t)(is_fast ? cpu & ~1 : cpu);
        cores.cpus[cpu].kind = is_fast ? TG_CORE_PERFORMANCE : TG_CORE_EFFICIENCY;
        tg_cpus_add(&cores.online, cpu);
        if (cores.cpus[cpu].core == cpu)
            first_cpus[found++] = cpu;
    }
    cores.allowed = cores.online;
}

static tg_past_failure *past(void) {
    return stored + TG_COUNT(stored) - count;
}

static tg_past_failure *crash(int cpu, double chance, uint64_t site) {
    count++;
    *past() = (tg_past_failure){.time = count,
                                .site = site,
                                .has_core = true,
                                .cpu = cpu,
                                .core = cores.cpus[cpu].core,
                                .chance = chance};
    return past();
}

static tg_cluster find(void) {
    return tg_cluster_find(past(), count, NULL, NULL, count);
}

static void crash_in_new_places(int times, int cpu, double chance) {
    for (int i = 0; i < times; i++)
        crash(cpu, chance, 1000 + (uint64_t)count);
}

static void test_crashes_on_both_threads_of_a_core_add_up(void) {
    count = 0;
    crash_in_new_places(2, 4, 0.04);
    CHECK(!find().accused);
    crash_in_new_places(2, 5, 0.04);
    tg_cluster cluster = find();
    CHECK(cluster.accused && cluster.core == 4 && cluster.here == 4);
    char words[300];
    tg_text text = TG_TEXT(words);
    tg_cluster_describe(&text, &cluster, &cores);
    CHECK_CONTAINS(words, "4 of 4 crashes, each at a new place, struck on core 4 (CPUs 4-5, performance)");
}

static void test_a_bug_that_always_strikes_on_one_core_counts_once(void) {
    count = 0;
    for (int i = 0; i < 50; i++)
        crash(FAVOURED, 0.04, 7);
    CHECK(!find().accused && find().here == 1);
    count = 0;
    for (uint64_t site = 1; site <= 50; site++)
        crash(FAVOURED, 0.04, site)->place = 9;
    CHECK(!find().accused && find().here == 1);
}

static void test_an_address_that_faults_on_another_core_too_is_software(void) {
    count = 0;
    for (uint64_t site = 1; site <= 4; site++)
        crash(4, 0.04, site);
    CHECK(find().accused && !tg_cluster_is_bug(past(), past(), count));
    crash(20, 0.04, 1);
    crash(21, 0.04, 2);
    CHECK(!find().accused && tg_cluster_is_bug(past(), past(), count));
}

static void test_a_pinned_job_proves_nothing(void) {
    static tg_host_core_usage history;
    history.main[20] = history.all[20] = 1e6;
    tg_cpus one_core = tg_cores_siblings(&cores, 4);
    CHECK(tg_cluster_chance(&cores, &one_core, 4, 0.01, &history) == 1);

    /* Pinned from inside, after a long and healthy history elsewhere. */
    tg_sightings *sightings = tg_sightings_new(&cores);
    for (int second = 0; second < 100; second++)
        tg_sightings_add(
            sightings,
            &(tg_sighting){.thread = 1, .cpu = 4 + second % 2, .is_main = true, .time = second, .span = 1});
    for (int64_t thread = 1; thread <= 2; thread++)
        CHECK(tg_cluster_chance(&cores, &cores.allowed, 4, tg_sightings_share(sightings, thread, 4),
                                &history) == 1);
    free(sightings);
    count = 0;
    crash_in_new_places(100, 4, 1);
    CHECK(find().core == NO_CORE);
}

static void test_healthy_runs_count_towards_a_cores_share(void) {
    static tg_host_core_usage history;
    history.main[4] = history.main[5] = 300;
    history.main[20] = 400;
    CHECK(fabs(tg_cluster_chance(&cores, &cores.allowed, 5, 0.1, &history) - 0.6) < 1e-9);
}

static void test_old_lifted_and_fenced_cores_are_not_accused(void) {
    static double cleared[TG_CPUS_MAX];
    count = 0;
    crash_in_new_places(6, 4, 0.04);
    tg_cpus fenced = tg_cores_siblings(&cores, 4);
    CHECK(!tg_cluster_find(past(), count, NULL, NULL, TG_CLUSTER_MEMORY + 5).accused);
    CHECK(!tg_cluster_find(past(), count, &fenced, NULL, count).accused);
    cleared[4] = count;
    CHECK(!tg_cluster_find(past(), count, NULL, cleared, count).accused);
    crash_in_new_places(4, 4, 0.04);
    CHECK(tg_cluster_find(past(), count, NULL, cleared, count).accused);
}

static void test_a_core_that_goes_bad_after_many_bugs_is_still_found(void) {
    count = 0;
    for (int i = 0; i < 100; i++)
        crash_in_new_places(1, 16 + i % 16, 0.06);
    crash_in_new_places(7, 4, 0.04);
    CHECK(find().accused && find().core == 4);
}

static void test_short_lived_threads_do_not_push_out_the_busy_one(void) {
    tg_sightings *sightings = tg_sightings_new(&cores);
    for (int second = 0; second < 5000; second++) {
        tg_sightings_add(
            sightings,
            &(tg_sighting){
                .thread = 1, .cpu = second % 10 ? 0 : 4, .is_main = true, .time = second, .span = 1});
        tg_sightings_add(sightings,
                         &(tg_sighting){.thread = 2 + second, .cpu = 4, .time = second, .span = 1});
        tg_sightings_add(
            sightings,
            &(tg_sighting){.thread = 1, .cpu = TG_CPUS_MAX + second, .time = second + 0.5, .span = 1});
    }
    CHECK(fabs(tg_sightings_share(sightings, 1, 5) - 0.1) < 0.001);
    CHECK(fabs(tg_sightings_exposure(sightings)->main[0] - 4500) < 1);
    free(sightings);
}

/* The simulation. A job has a main thread and a helper, which the scheduler keeps mostly on two cores, and a
 * pool that it spreads evenly. Threads stay where they are for a while, and are sampled as the supervisor
 * does. */

enum { THREADS = 6, BUSY_THREADS = 2, POOL_STRIDE = 4 };

typedef struct {
    const char *name;
    int bad_core;
    uint32_t bugs;   /* how many places software crashes at; 0 for a new one each time */
    double bad_part; /* of the crashes, that the bad core causes */
    double favour;   /* the busy threads' share on the two favoured cores */
    double stay;     /* mean seconds between a thread's moves */
    double life;     /* mean seconds between crashes */
} scenario;

static uint64_t seed;

static double uniform(void) {
    return (check_random(&seed, 1u << 30) + 0.5) / (1u << 30);
}

static int schedule(const scenario *world, int thread) {
    int cpu;
    if (thread >= BUSY_THREADS)
        cpu = first_cpus[check_random(&seed, CORES)];
    else if (uniform() < world->favour)
        cpu = check_random(&seed, 2) ? FAVOURED : ALSO_FAVOURED;
    else
        do
            cpu = first_cpus[check_random(&seed, uniform() < 0.75 ? PERFORMANCE_CORES : CORES)];
        while (cpu == FAVOURED || cpu == ALSO_FAVOURED);
    return cpu + (cpu < 2 * PERFORMANCE_CORES ? (int)check_random(&seed, 2) : 0);
}

typedef struct {
    int thread, cpu; /* the thread is -1 for a job that finished */
    bool by_hardware;
} ending;

/* Hardware strikes a thread only while it is on the bad core; bugs strike anywhere, and mostly the main
 * thread. */
static ending run_attempt(const scenario *world, double bad_share, tg_sightings *sightings) {
    static const int victims[] = {0, 0, 0, 0, 0, 0, 0, 1, 1, 2};
    double hardware = world->bad_part / world->life / bad_share,
           software = (1 - world->bad_part) / world->life;
    double move = 1 - exp(-1 / world->stay);
    int cpus[THREADS];
    for (int thread = 0; thread < THREADS; thread++)
        cpus[thread] = schedule(world, thread);
    for (int second = 1, length = (int)(4 * world->life * uniform()); second <= length; second++) {
        for (int thread = 0; thread < THREADS; thread++)
            if (uniform() < move)
                cpus[thread] = schedule(world, thread);
        int victim = victims[check_random(&seed, TG_COUNT(victims))];
        double luck = uniform();
        if (luck < software + (cores.cpus[cpus[victim]].core == world->bad_core ? hardware : 0))
            return (ending){victim, cpus[victim], luck >= software};
        for (int thread = 0; thread < THREADS; thread++) {
            int stride = thread == 0 ? 1 : POOL_STRIDE;
            if ((second + thread) % stride == 0)
                tg_sightings_add(sightings,
                                 &(tg_sighting){thread, cpus[thread], thread == 0, second, stride});
        }
    }
    return (ending){.thread = -1};
}

typedef struct {
    int core, crashes, by_hardware; /* at the first accusation; the core is NO_CORE without one */
} finding;

/* `naive` weighs each crash as if every core had had the same time. */
static finding live_one_history(const scenario *world, double bad_share, bool naive) {
    static tg_host_core_usage history;
    memset(&history, 0, sizeof history);
    finding found = {.core = NO_CORE};
    for (count = 0; count < CRASHES && found.core == NO_CORE;) {
        tg_sightings *sightings = tg_sightings_new(&cores);
        ending end = run_attempt(world, bad_share, sightings);
        for (int cpu = 0; cpu < CORES + PERFORMANCE_CORES; cpu++) {
            history.main[cpu] += tg_sightings_exposure(sightings)->main[cpu];
            history.all[cpu] += tg_sightings_exposure(sightings)->all[cpu];
        }
        if (end.thread >= 0) {
            double share = tg_sightings_share(sightings, end.thread, end.cpu);
            crash(end.cpu,
                  naive ? 1.0 / CORES : tg_cluster_chance(&cores, &cores.allowed, end.cpu, share, &history),
                  end.by_hardware || !world->bugs ? 1000 + (uint64_t)count
                                                  : 1 + check_random(&seed, world->bugs));
            tg_cluster cluster = find();
            found = (finding){cluster.accused ? cluster.core : NO_CORE, count,
                              found.by_hardware + end.by_hardware};
        }
        free(sightings);
    }
    return found;
}

static int count_accusations(const scenario *world, int histories, bool naive) {
    int accused = 0;
    for (int i = 0; i < histories; i++)
        accused += live_one_history(world, 1, naive).core != NO_CORE;
    return accused;
}

static void test_a_healthy_machine_is_accused_in_under_one_percent_of_histories(void) {
    static const scenario worlds[] = {
        {"a new place each time", NO_CORE, 0, 0, 0.8, 5, 60},
        {"five bugs", NO_CORE, 5, 0, 0.8, 5, 60},
        {"threads that seldom move", NO_CORE, 0, 0, 0.8, 100, 60},
        {"crashes within seconds", NO_CORE, 0, 0, 0.8, 2, 4},
        {"a milder favour", NO_CORE, 0, 0, 0.4, 5, 60},
    };
    seed = 1;
    for (const scenario *world = worlds; world < worlds + TG_COUNT(worlds); world++) {
        int accused = count_accusations(world, HISTORIES, false);
        printf("  healthy, %s: accused in %d of %d histories of %d crashes\n", world->name, accused,
               HISTORIES, CRASHES);
        CHECK(accused < HISTORIES / 100);
    }
    int accused = count_accusations(&worlds[0], HISTORIES, true);
    printf("  the first of those, without regard to exposure: accused in %d of %d\n", accused, HISTORIES);
    CHECK(accused > HISTORIES / 2);
}

static int compare(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

/* Of the time at risk, as run_attempt picks its victims. */
static double share_at_risk(const scenario *world) {
    int there = 0;
    for (int i = 0; i < 100000; i++)
        there += cores.cpus[schedule(world, i % 10 ? 0 : BUSY_THREADS)].core == world->bad_core;
    return there / 100000.0;
}

static void test_a_bad_core_is_found_in_a_few_crashes(void) {
    enum { TRIES = 250 };
    static const struct {
        scenario world;
        int most; /* for the median */
    } cases[] = {
        {{"an ordinary core", ORDINARY, 0, 1, 0.8, 5, 120}, 5},
        {{"an ordinary core, and half the crashes from five bugs", ORDINARY, 5, 0.5, 0.8, 5, 120}, 20},
        {{"an ordinary core, and half from software at new places", ORDINARY, 0, 0.5, 0.8, 5, 120}, 24},
        {{"a favoured core", FAVOURED, 0, 1, 0.8, 5, 120}, 12},
        {{"a favoured core, and half the crashes from five bugs", FAVOURED, 5, 0.5, 0.8, 5, 120}, CRASHES},
        {{"a favoured core, and half from software at new places", FAVOURED, 0, 0.5, 0.8, 5, 120},
         CRASHES + 1},
    };
    seed = 2;
    for (size_t at = 0; at < TG_COUNT(cases); at++) {
        const scenario *world = &cases[at].world;
        double bad_share = share_at_risk(world);
        int needed[TRIES], found = 0, wrong = 0;
        for (int i = 0; i < TRIES; i++) {
            finding result = live_one_history(world, bad_share, false);
            found += result.core == world->bad_core;
            wrong += result.core != world->bad_core && result.core != NO_CORE;
            needed[i] = result.core == world->bad_core ? result.crashes : CRASHES + 1;
        }
        qsort(needed, TRIES, sizeof *needed, compare);
        printf("  %s: found in %d of %d, wrongly in %d; crashes needed (%d is more than %d): median %d, 90%% "
               "%d\n",
               world->name, found, TRIES, wrong, CRASHES + 1, CRASHES, needed[TRIES / 2],
               needed[TRIES * 9 / 10]);
        CHECK(needed[TRIES / 2] <= cases[at].most && found > 0 && wrong <= 1);
    }
}

int main(void) {
    make_machine();
    RUN(test_crashes_on_both_threads_of_a_core_add_up);
    RUN(test_a_bug_that_always_strikes_on_one_core_counts_once);
    RUN(test_an_address_that_faults_on_another_core_too_is_software);
    RUN(test_a_pinned_job_proves_nothing);
    RUN(test_healthy_runs_count_towards_a_cores_share);
    RUN(test_old_lifted_and_fenced_cores_are_not_accused);
    RUN(test_a_core_that_goes_bad_after_many_bugs_is_still_found);
    RUN(test_short_lived_threads_do_not_push_out_the_busy_one);
    RUN(test_a_healthy_machine_is_accused_in_under_one_percent_of_histories);
    RUN(test_a_bad_core_is_found_in_a_few_crashes);
    return 0;
}
