#include "diagnose/cluster.h"

#include <math.h>

/* Schedulers favour the fastest cores, so the crashes of a healthy machine cluster too. These odds keep
 * the chance of a false accusation under 1%, if a bug strikes a running thread at the same rate on every
 * core. */
static const double odds_to_accuse = 100;
/* Sampling cannot vouch for a smaller share, and with this one it takes three crashes at least. */
static const double least_chance = 0.04;
/* What part of the crashes a bad core causes is not known, so the bet is spread over these. */
static const double parts[] = {0.4, 0.7, 0.95};

static double share_of(const tg_cores *cores, const tg_cpus *allowed, int core, const double *seconds) {
    double there = 0, total = 0;
    for (int cpu = -1; (cpu = tg_cpus_next(allowed, cpu)) >= 0;) {
        total += seconds[cpu];
        there += cores->cpus[cpu].core == core ? seconds[cpu] : 0;
    }
    return total > 0 ? there / total : 0;
}

double tg_cluster_chance(const tg_cores *cores, const tg_cpus *allowed, int cpu, double thread_share,
                         const tg_host_core_usage *history) {
    if (thread_share <= 0 || !tg_cpus_has(allowed, cpu) || tg_cores_count(cores, allowed) < 2)
        return 1;
    int core = cores->cpus[cpu].core;
    /* The thread's own share matters because a pool spreads over every core while the main thread stays on
     * a favourite. */
    double usual =
        fmax(share_of(cores, allowed, core, history->main), share_of(cores, allowed, core, history->all));
    return fmin(1, fmax(fmax(thread_share, usual), least_chance));
}

bool tg_cluster_is_bug(const tg_past_failure *failure, const tg_past_failure *past, int count) {
    for (const tg_past_failure *other = past; other < past + count; other++)
        if (other->has_core && other->site == failure->site && other->core != failure->core)
            return true;
    return false;
}

/* A bug strikes at one place, perhaps always just as its thread wakes on one core. So a place counts once. */
static bool counts(const tg_past_failure *failure, const tg_past_failure *end, double now) {
    if (!failure->has_core || failure->chance >= 1 || now - failure->time >= TG_CLUSTER_MEMORY)
        return false;
    for (const tg_past_failure *older = failure + 1; older < end; older++)
        if (older->has_core && older->chance < 1 && now - older->time < TG_CLUSTER_MEMORY &&
            (older->site == failure->site || (failure->place && older->place == failure->place)))
            return false;
    return true;
}

/* A core may go bad after any number of bugs, so a new bet joins at each crash, on the core that it struck.
 * Their stakes, 1/2, 1/6, 1/12 and so on, add up to 1. */
static tg_cluster weigh(const tg_past_failure *past, const bool *counted, int count, int core, double since) {
    tg_cluster cluster = {.core = core};
    double stakes[TG_COUNT(parts)] = {0}, n = 0;
    for (int i = count - 1; i >= 0; i--) {
        const tg_past_failure *failure = &past[i];
        n += counted[i] && failure->time > since;
        /* Dropping a bug's crashes on other cores too would flatter this one. */
        if (failure->time <= since || !counted[i] ||
            (failure->core == core && tg_cluster_is_bug(failure, past, count)))
            continue;
        cluster.total++;
        double gain = 0, joins = 0;
        if (failure->core == core) {
            cluster.here++;
            cluster.chance += (failure->chance - cluster.chance) / cluster.here;
            gain = 1 / fmax(failure->chance, least_chance);
            joins = 1 / (n * (n + 1));
        }
        for (size_t at = 0; at < TG_COUNT(parts); at++)
            stakes[at] = stakes[at] * (1 - parts[at] + parts[at] * gain) + joins;
    }
    for (size_t at = 0; at < TG_COUNT(parts); at++)
        cluster.odds += stakes[at];
    cluster.odds /= (double)(sizeof parts) / sizeof parts[0];
    return cluster;
}

tg_cluster tg_cluster_find(const tg_past_failure *past, int count, const tg_cpus *fenced,
                           const double *cleared, double now) {
    tg_cluster worst = {.core = -1};
    tg_cpus weighed = fenced ? *fenced : (tg_cpus){{0}};
    bool counted[TG_HOST_HISTORY_FAILURES] = {0};
    count = count < TG_HOST_HISTORY_FAILURES ? count : TG_HOST_HISTORY_FAILURES;
    for (int i = 0; i < count; i++)
        counted[i] = counts(&past[i], past + count, now);
    for (const tg_past_failure *failure = past; failure < past + count; failure++) {
        if (!failure->has_core || tg_cpus_has(&weighed, failure->core))
            continue;
        tg_cpus_add(&weighed, failure->core);
        tg_cluster cluster = weigh(past, counted, count, failure->core, cleared ? cleared[failure->core] : 0);
        if (cluster.here > 0 && cluster.odds > worst.odds)
            worst = cluster;
    }
    worst.accused = worst.odds >= odds_to_accuse;
    return worst;
}

void tg_cluster_describe(tg_text *text, const tg_cluster *cluster, const tg_cores *cores) {
    tg_text_add(text, "%d of %d crashes, each at a new place, struck on ", cluster->here, cluster->total);
    tg_cores_describe(text, cores, cluster->core);
    tg_text_add(text, ", which had at most about %.0f%% of the running time", 100 * cluster->chance);
    if (cluster->accused)
        tg_text_add(text, "; chance does that less than once in %s",
                    tg_text_count((int64_t)pow(10, fmin(floor(log10(cluster->odds)), 6))).text);
}
