#include "doctor/core_child.h"

#include "doctor/fault_injection.h"
#include "os/clock.h"
#include "os/cores.h"

static const double rest_seconds = 0.008;

static void run_round(tg_core_shared *shared, tg_workloads *workloads, uint64_t round) {
    tg_fault_injection_process("cpu-crash", "cpu-hang");
    for (int i = 0; i < TG_WORKLOAD_COUNT && !shared->erred; i++) {
        shared->workload = (tg_workload)((round + (uint64_t)i) % TG_WORKLOAD_COUNT);
        shared->answer = tg_workloads_run(workloads, shared->workload,
                                          tg_fault_injection_wants(tg_workload_name(shared->workload)));
        shared->erred = shared->answer != tg_workload_answer(shared->workload);
        shared->right += !shared->erred;
        shared->head.beats++;
    }
}

void tg_core_child_work(tg_child_shared *head) {
    tg_core_shared *shared = (tg_core_shared *)head;
    double end = tg_clock_now() + head->seconds;
    tg_error error;
    if (!tg_cores_pin(shared->cpu, &error)) {
        TG_FORMAT(head->obstacle, "%s", error.text);
        return;
    }
    head->testing = true;
    tg_workloads *workloads = tg_workloads_new();
    if (!workloads) {
        TG_FORMAT(head->obstacle, "there is no memory for it");
        return;
    }
    uint64_t round = 0;
    for (int burst = 0; !shared->erred && (round == 0 || tg_clock_now() < end); burst++) {
        if (shared->in_bursts && burst > 0)
            tg_clock_sleep(rest_seconds);
        /* Of many lengths, since clock and voltage follow the load at their own pace. */
        for (int left = shared->in_bursts ? 1 << burst % 6 : 1; left > 0 && !shared->erred; left--)
            run_round(shared, workloads, round++);
    }
    tg_workloads_free(workloads);
}
