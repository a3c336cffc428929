#include "monitor/ranks.h"

#include "launcher/options.h"
#include "os/clock.h"

/* Ranks that have not shown themselves this long after the first step are elsewhere. */
static const double slowest_rank = 60;

static void watch_for_straggler(tg_rank_watch *self, const tg_roster *roster, tg_straggler *straggler) {
    tg_arrival arrivals[TG_RANKS_MAX];
    int32_t numbers[TG_RANKS_MAX];
    for (int i = 0; i < roster->count; i++) {
        arrivals[i] = roster->members[i].arrival;
        numbers[i] = roster->members[i].rank;
    }
    if (!tg_straggling_add(&self->straggling, arrivals, numbers, roster->count, straggler) ||
        straggler->share <= 0 || self->told_of_straggler == straggler->rank + 1)
        return;
    self->told_of_straggler = straggler->rank + 1;
    tg_notice("rank %d has been holding the others up: it is %.0f ms late in nearly every step, which is "
              "%.0f%% of a step. Look at its data, its CPU, and any work that only it does",
              straggler->rank, 1000 * straggler->seconds, 100 * straggler->share);
}

/* Only rank 0's supervisor speaks, since srun gathers the output of all. */
static void tell_of_ranks_elsewhere(tg_settings *settings, const tg_ranks *ranks, double first_step_time) {
    if (!settings->may_lack_nodes || !first_step_time || ranks->count >= ranks->world_size ||
        ranks->count == TG_RANKS_MAX || !tg_ranks_find(ranks, 0))
        return;
    int tasks = tg_launcher_tasks();
    bool are_tasks = ranks->count * tasks == ranks->world_size;
    if (!are_tasks && tg_clock_wall() - first_step_time < slowest_rank)
        return;
    settings->may_lack_nodes = false;
    tg_notice("we see %d of this job's %d ranks, and supervise those alone. For all to be one run, which "
              "restarts as one, give every trainguard --nodes %s%s",
              ranks->count, ranks->world_size, are_tasks ? tg_text_count(tasks).text : "N",
              are_tasks ? "" : " and the same --dir");
}

void tg_rank_watch_update(tg_rank_watch *self, const tg_attempt_context *attempt, const tg_roster *roster,
                          double first_step_time) {
    tg_ranks *ranks = &attempt->record->ranks;
    if (roster->count > 1)
        watch_for_straggler(self, roster, &ranks->straggler);
    tg_roster_list(roster, ranks);
    tell_of_ranks_elsewhere(&attempt->run->history->settings, ranks, first_step_time);
}
