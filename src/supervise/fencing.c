#include "supervise/fencing.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/cluster.h"
#include "host/fences.h"
#include "host/history.h"
#include "rules/amend.h"
#include "supervise/checks.h"
#include "supervise/remedies.h"

/* With less, the verdict is only possible until the trial has had its say. */
static const double likely_odds = 1e4;

static const tg_cores *machine_cores(void) {
    return &tg_host_identify()->cores;
}

static bool leaves_a_cpu(const tg_cpus *avoided) {
    tg_cpus left = tg_cpus_without(&machine_cores()->allowed, avoided);
    return tg_cpus_count(&left) > 0;
}

static bool is_forbidden(const tg_settings *settings) {
    for (char **name = settings->without_remedies; name && *name; name++)
        if (strcmp(*name, TG_FENCE_REMEDY) == 0)
            return true;
    return false;
}

/* Returns whether it added any that the job could otherwise have used. */
static bool avoid(tg_cpus *avoided, const tg_cpus *cpus, const char **why_not) {
    tg_cpus all = *avoided, foreign = tg_cpus_without(cpus, &machine_cores()->allowed);
    tg_cpus_add_all(&all, cpus);
    *why_not = NULL;
    if (tg_cpus_count(&foreign) == tg_cpus_count(cpus))
        return false;
    if (!leaves_a_cpu(&all))
        *why_not = "it is the last core that the job may use";
    else if (tg_cpus_next(&machine_cores()->online, tg_tree_avoidable_cpus - 1) >= 0)
        *why_not = "this system cannot keep a job off a core among so many CPUs";
    else
        *avoided = all;
    return !*why_not;
}

static void apply_remembered(tg_run *run, tg_cpus *avoided) {
    tg_fences *fences = is_forbidden(&run->history->settings) ? NULL : malloc(sizeof *fences);
    if (!fences)
        return;
    tg_fences_read(fences);
    for (const tg_fence *fence = fences->all; fence < fences->all + fences->count; fence++) {
        int cpu = tg_cpus_next(&fence->cpus, -1);
        const char *why_not;
        bool applied = avoid(avoided, &fence->cpus, &why_not);
        if ((!applied && !why_not) || tg_cpus_has(&run->hardware.told, cpu))
            continue;
        tg_cpus_add(&run->hardware.told, cpu);
        char core[96];
        tg_text text = TG_TEXT(core);
        tg_cores_describe(&text, machine_cores(), cpu);
        if (applied)
            tg_run_notice(run,
                          "keeping the job off %s, which %s; if that leaves it fewer threads, its arithmetic "
                          "on the CPU "
                          "may round differently. `trainguard fence --lift %d` ends this",
                          core, fence->by_user ? "you have fenced" : "made earlier jobs crash", cpu);
        else
            tg_run_notice(run, "%s is fenced, but the job runs on it all the same: %s", core, why_not);
    }
    free(fences);
}

/* Whole cores, whichever of their CPUs the argument names. */
static tg_cpus cpus_of(const tg_trial *trial) {
    tg_cpus named, whole = {{0}};
    tg_cpus_parse(&named, trial->argument);
    for (int cpu = -1; (cpu = tg_cpus_next(&named, cpu)) >= 0;) {
        tg_cpus siblings = tg_cores_siblings(machine_cores(), cpu);
        tg_cpus_add_all(&whole, &siblings);
    }
    return whole;
}

bool tg_fencing_is_elsewhere(const tg_history *history, const tg_trial *trial) {
    const tg_attempt *failure = trial->against ? &history->attempts[trial->against - 1] : NULL;
    return failure && failure->host[0] && strcmp(trial->name, TG_FENCE_REMEDY) == 0 &&
           (failure->node != history->settings.node ||
            strncmp(failure->host, tg_host_identify()->name, TG_HOST_MAX - 1) != 0);
}

static tg_trial *own_fence(const tg_run *run) {
    tg_trial *trial = tg_history_remedy(run->history, TG_FENCE_REMEDY);
    return trial && !tg_fencing_is_elsewhere(run->history, trial) ? trial : NULL;
}

void tg_fencing_prepare(tg_run *run) {
    tg_trial *trial = own_fence(run);
    bool was_remembered = trial && trial->against && trial->state == TG_TRIAL_CURED && !run->hardware.unkept;
    tg_fences *fences = was_remembered ? malloc(sizeof *fences) : NULL;
    if (!fences)
        return;
    tg_fences_read(fences);
    tg_cpus fenced = tg_fences_cpus(fences), cpus = cpus_of(trial);
    free(fences);
    if (!tg_cpus_has(&fenced, tg_cpus_next(&cpus, -1)))
        tg_remedies_move(run, trial, TG_TRIAL_WITHDRAWN);
}

void tg_fencing_apply(tg_run *run, tg_tree_request *request) {
    tg_cpus avoided = {{0}};
    apply_remembered(run, &avoided);
    const tg_trial *trial = own_fence(run);
    if (trial) {
        tg_cpus cpus = cpus_of(trial);
        const char *why_not;
        bool applied = avoid(&avoided, &cpus, &why_not);
        tg_remedies_effect(run, TG_FENCE_REMEDY, applied,
                           applied ? ""
                           : why_not
                               ? why_not
                               : "it takes a list of CPUs that the job may use, such as fence-core=4,5");
    }
    run->hardware.avoided = avoided;
    request->avoided_cores = run->hardware.avoided_list;
    request->avoided_count = 0;
    for (int cpu = -1; (cpu = tg_cpus_next(&avoided, cpu)) >= 0;)
        run->hardware.avoided_list[request->avoided_count++] = cpu;
}

void tg_fencing_place(const tg_run *run, tg_past_failure *failure) {
    tg_exposure history;
    if (!failure->has_core)
        return;
    tg_cpus allowed = tg_cpus_without(&machine_cores()->allowed, &run->hardware.avoided);
    tg_host_core_usage_read(&history, failure->time - TG_CLUSTER_MEMORY);
    failure->core = machine_cores()->cpus[failure->cpu].core;
    failure->chance = tg_cluster_chance(machine_cores(), &allowed, failure->cpu,
                                        tg_history_last(run->history)->outcome.readings.core_share, &history);
}

void tg_fencing_offer(tg_run *run, int cpu) {
    tg_cpus core = tg_cores_siblings(machine_cores(), cpu), avoided = run->hardware.avoided;
    const char *why_not;
    char list[TG_REMEDY_ARGUMENT];
    tg_text text = TG_TEXT(list);
    tg_cpus_write(&text, &core);
    if (!tg_cpus_has(&avoided, cpu) && avoid(&avoided, &core, &why_not))
        tg_attempt_offer(tg_history_last(run->history), TG_FENCE_REMEDY, list);
}

void tg_fencing_weigh(tg_run *run, const tg_past_failure *failure, const tg_past_failure *past, int count) {
    tg_verdict *verdict = &tg_history_last(run->history)->verdict;
    const tg_cores *cores = machine_cores();
    tg_fences *fences = malloc(sizeof *fences);
    if (!fences)
        return;
    tg_fences_read(fences);
    tg_cluster cluster = tg_cluster_find(past, count, &run->hardware.avoided, fences->cleared, failure->time);
    free(fences);
    if (failure->has_core && tg_cluster_is_bug(failure, past, count)) {
        tg_amend_evidence_at(verdict, TG_VERDICT_EVIDENCE, "the same instruction has faulted on another core",
                             "one address on several cores means software");
        return;
    }
    /* A compiler that crashes leaves no record of its core. */
    bool fits = failure->has_core ? failure->core == cluster.core : verdict->cause == TG_CAUSE_HARDWARE_CPU;
    if (!cluster.accused || !fits)
        return;
    tg_text text = TG_TEXT(run->hardware.cluster);
    tg_cluster_describe(&text, &cluster, cores);
    tg_amend_blame(
        verdict, TG_CAUSE_HARDWARE_CPU, cluster.odds >= likely_odds ? TG_LIKELY : TG_POSSIBLE,
        run->hardware.cluster,
        "a bug strikes on whichever core its thread is on; a failing core draws the crashes to itself");
    run->hardware.suspect = cluster.core;
    tg_fencing_offer(run, cluster.core);
}

static void confirm(tg_run *run, const tg_trial *trial, const tg_cpus *cpus) {
    char reason[sizeof((tg_fence *)0)->reason], core[96];
    int cpu = tg_cpus_next(cpus, -1);
    tg_text text = TG_TEXT(reason), name = TG_TEXT(core);
    tg_cores_describe(&name, machine_cores(), cpu);
    if (run->hardware.cluster[0])
        tg_text_add(&text, "%s; ", run->hardware.cluster);
    if (tg_cpus_has(&run->hardware.convicted, cpu))
        tg_text_add(&text, "it failed a test; ");
    tg_text_add(&text, "%s without it",
                trial->state == TG_TRIAL_CURED ? "the crashes stopped" : "the job finished");
    tg_cpus_add(&run->hardware.told, cpu);
    tg_error error;
    run->hardware.unkept = !tg_fences_change(TG_FENCE_CONFIRMED, cpus, reason, &error);
    if (!run->hardware.unkept)
        tg_run_notice(
            run, "later runs on this machine will keep off %s too; `trainguard fence --lift %d` ends that",
            core, cpu);
    else
        tg_run_notice(run, "the fence around %s cannot be remembered for later runs: %s", core, error.text);
    tg_checks_write_sheet(run, cpu);
}

/* A core is not cleared by a crash on that very core, by an old bug, or against a failed test. */
static void undo(tg_run *run, const tg_cpus *cpus) {
    const tg_outcome *outcome = &tg_history_last(run->history)->outcome;
    run->hardware.told = tg_cpus_without(&run->hardware.told, cpus);
    if (!(outcome->fault.pid && tg_cpus_has(cpus, outcome->fault.core)) && outcome->readings.repeats == 0 &&
        !tg_cpus_has(&run->hardware.convicted, tg_cpus_next(cpus, -1)))
        tg_fences_change(TG_FENCE_UNDONE, cpus, "the crashes went on without it", NULL);
}

void tg_fencing_follow(tg_run *run, const tg_trial *trial) {
    tg_cpus cpus = cpus_of(trial);
    int cpu = tg_cpus_next(&cpus, -1);
    if (strcmp(trial->name, TG_FENCE_REMEDY) != 0 || trial->effect != TG_EFFECT_TAKEN || !trial->against ||
        cpu < 0 || tg_fencing_is_elsewhere(run->history, trial))
        return;
    if (trial->state == TG_TRIAL_CURED ||
        (trial->state == TG_TRIAL_UNPROVEN && tg_cpus_has(&run->hardware.convicted, cpu)))
        confirm(run, trial, &cpus);
    else if (trial->state == TG_TRIAL_UNPROVEN)
        tg_run_notice(run, "later runs will use core %d again; `trainguard fence --add %d` keeps them off it",
                      cpu, cpu);
    else if (trial->state == TG_TRIAL_FAILED)
        undo(run, &cpus);
}
