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

static void take_line(replay *self, json_t *line) {
    tg_fences *fences = self->fences;
    tg_fence fence = {0};
    const char *name, *list;
    if (json_unpack(line, "{s:F, s:s, s:s}", "time", &fence.time, "change", &name, "cpus", &list) != 0 ||
        !tg_cpus_parse(&fence.cpus, list)) {
        fences->passed_over++;
        return;
    }
    size_t change = 0;
    while (strcmp(name, change_names[change]) != 0)
        if (++change == TG_COUNT(change_names))
            return;
    if (change >= TG_FENCE_LIFTED)
        for (int cpu = -1; (cpu = tg_cpus_next(&fence.cpus, cpu)) >= 0;)
            fences->cleared[cpu] = fences->cleared[cpu] ? fences->cleared[cpu] : fence.time;
    /* A trial takes down what a trial put up, and never what the user did. */
    if (change == TG_FENCE_UNDONE) {
        tg_cpus_add_all(&self->undone, &fence.cpus);
        return;
    }
    if (change == TG_FENCE_CONFIRMED)
        fence.cpus = tg_cpus_without(&fence.cpus, &self->undone);
    fence.cpus = tg_cpus_without(&fence.cpus, &self->decided);
    tg_cpus_add_all(&self->decided, &fence.cpus);
    fence.by_user = change == TG_FENCE_ADDED;
    TG_COPY_CLEAN(fence.reason, tg_json_member(line, "reason"));
    if (change != TG_FENCE_LIFTED && tg_cpus_count(&fence.cpus) && fences->count < TG_FENCES_MAX)
        fences->all[fences->count++] = fence;
}

void tg_fences_read(tg_fences *fences) {
    memset(fences, 0, sizeof *fences);
    replay self = {.fences = fences};
    json_t *lines = tg_host_file_read(&tg_host_file_fences, &fences->passed_over);
    for (size_t at = 0; at < json_array_size(lines); at++)
        take_line(&self, json_array_get(lines, at));
    json_decref(lines);
}

bool tg_fences_change(tg_fence_change change, const tg_cpus *cpus, const char *reason, tg_error *error) {
    tg_text text = TG_TEXT_OF(256);
    tg_cpus_write(&text, cpus);
    return tg_host_file_add(&tg_host_file_fences,
                            json_pack("{s:f, s:s, s:s, s:s}", "time", tg_clock_wall(), "change",
                                      change_names[change], "cpus", text.data, "reason", reason),
                            error);
}

tg_cpus tg_fences_cpus(const tg_fences *fences) {
    tg_cpus cpus = {{0}};
    for (int i = 0; i < fences->count; i++)
        tg_cpus_add_all(&cpus, &fences->all[i].cpus);
    return cpus;
}
