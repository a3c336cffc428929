#include "host/fences.h"

#include <string.h>

#include "host/history_file.h"
#include "os/clock.h"

const tg_host_file tg_host_file_fences = {.name = "fences.jsonl", .largest = 4 << 20, .precious = true};

static const char *const change_names[] = {"confirmed", "added", "lifted", "undone"};

typedef struct {
    tg_fences *fences;
    tg_cpus decided, undone; /* by a newer line */
} replay;

static bool take_line(void *context, json_t *line) {
    replay *self = context;
    tg_fences *fences = self->fences;
    tg_fence fence = {0};
    const char *name, *list;
    if (json_unpack(line, "{s:F, s:s, s:s}", "time", &fence.time, "change", &name, "cpus", &list) != 0 ||
        !tg_cpus_parse(&fence.cpus, list)) {
        fences->passed_over++;
        return true;
    }
    size_t change = 0;
    while (strcmp(name, change_names[change]) != 0)
        if (++change == TG_COUNT(change_names))
            return true;
    if (change >= TG_FENCE_LIFTED)
        for (int cpu = -1; (cpu = tg_cpus_next(&fence.cpus, cpu)) >= 0;)
            fences->cleared[cpu] = fences->cleared[cpu] ? fences->cleared[cpu] : fence.time;
    /* A trial takes down what a trial put up, and never what the user did. */
    if (change == TG_FENCE_UNDONE) {
        tg_cpus_add_all(&self->undone, &fence.cpus);
        return true;
    }
    if (change == TG_FENCE_CONFIRMED)
        fence.cpus = tg_cpus_without(&fence.cpus, &self->undone);
    fence.cpus = tg_cpus_without(&fence.cpus, &self->decided);
    tg_cpus_add_all(&self->decided, &fence.cpus);
    fence.by_user = change == TG_FENCE_ADDED;
    tg_host_file_text(line, "reason", fence.reason, sizeof fence.reason);
    if (change != TG_FENCE_LIFTED && tg_cpus_count(&fence.cpus) && fences->count < TG_FENCES_MAX)
        fences->all[fences->count++] = fence;
    return true;
}

void tg_fences_read(tg_fences *fences) {
    memset(fences, 0, sizeof *fences);
    int passed_over = tg_host_file_read(&tg_host_file_fences, take_line, &(replay){.fences = fences});
    fences->passed_over += passed_over;
}

bool tg_fences_change(tg_fence_change change, const tg_cpus *cpus, const char *reason, tg_error *error) {
    char list[256];
    tg_text text = TG_TEXT(list);
    tg_cpus_write(&text, cpus);
    return tg_host_file_add(&tg_host_file_fences,
                            json_pack("{s:f, s:s, s:s, s:s}", "time", tg_clock_wall(), "change",
                                      change_names[change], "cpus", list, "reason", reason),
                            error);
}

tg_cpus tg_fences_cpus(const tg_fences *fences) {
    tg_cpus cpus = {{0}};
    for (int i = 0; i < fences->count; i++)
        tg_cpus_add_all(&cpus, &fences->all[i].cpus);
    return cpus;
}
