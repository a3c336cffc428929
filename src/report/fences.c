#include "report/fences.h"

#include <math.h>

#include "host/fences.h"
#include "host/history.h"

static tg_fences fences; /* too large for the stack */

int tg_report_fences(tg_text *text, double now) {
    tg_fences_read(&fences);
    for (const tg_fence *fence = fences.all; fence < fences.all + fences.count; fence++) {
        int cpu = tg_cpus_next(&fence->cpus, -1);
        tg_text_add(text, "  fenced   ");
        tg_cores_describe(text, &tg_host_identify()->cores, cpu);
        tg_text_add(text, " of this machine, %s ago; `trainguard fence --lift %d` ends it\n           %s\n",
                    tg_text_duration(fmax(0, now - fence->time)).text, cpu, fence->reason);
    }
    return fences.count;
}

json_t *tg_report_cpus_json(const tg_cpus *cpus) {
    json_t *array = json_array();
    for (int cpu = -1; (cpu = tg_cpus_next(cpus, cpu)) >= 0;)
        json_array_append_new(array, json_integer(cpu));
    return array;
}

json_t *tg_report_fences_json(void) {
    tg_fences_read(&fences);
    json_t *array = json_array();
    for (const tg_fence *fence = fences.all; fence < fences.all + fences.count; fence++)
        json_array_append_new(array,
                              json_pack("{s:i, s:o, s:f, s:s, s:s}", "core", tg_cpus_next(&fence->cpus, -1),
                                        "cpus", tg_report_cpus_json(&fence->cpus), "time", fence->time, "by",
                                        fence->by_user ? "user" : "trial", "reason", fence->reason));
    return array;
}
