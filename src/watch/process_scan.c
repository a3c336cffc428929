#include "watch/process_scan.h"

#include <string.h>

#include "base/text.h"
#include "os/inspect.h"
#include "watch/activity.h"

bool tg_process_scan_is_python(const char *program) {
    return tg_text_starts_with(tg_path_name(program), "python");
}

bool tg_process_scan_is_client(const char *program) {
    static const char *const clients[] = {"docker",     "docker-compose", "podman", "nerdctl", "kubectl",
                                          "ssh",        "srun",           "sbatch", "pdsh",    "wsl",
                                          "systemd-run"};
    const char *name = tg_path_name(program);
    size_t length = strcspn(name, ".");
    for (size_t i = 0; i < TG_COUNT(clients); i++)
        if (strlen(clients[i]) == length && strncmp(name, clients[i], length) == 0 &&
            (!name[length] || strcmp(name + length, ".exe") == 0))
            return true;
    return false;
}

tg_process_scan tg_process_scan_take(const tg_tree *tree, const tg_channel *channel) {
    int64_t pids[TG_ACTIVITY_PROCESSES];
    tg_process_scan scan = {.processes = tg_tree_list(tree, pids, TG_ACTIVITY_PROCESSES)};
    for (int i = 0; i < scan.processes; i++) {
        tg_process_activity activity;
        tg_progress progress;
        if (tg_channel_find_slot(channel, pids[i], &progress) || !tg_inspect_process(pids[i], &activity))
            continue;
        if (tg_process_scan_is_python(activity.name) && !scan.unattached_python)
            scan.unattached_python = pids[i];
        scan.has_client |= tg_process_scan_is_client(activity.name);
    }
    return scan;
}
