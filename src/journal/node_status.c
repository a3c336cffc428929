#include "journal/node_status.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "journal/claim.h"
#include "journal/ranks.h"
#include "os/clock.h"
#include "os/file.h"

/* Clocks that are kept by NTP agree better than a file's time can show. */
static const double clock_tolerance = 1;

static const char *ending_names(int value) {
    static const char *const names[] = {"",    "finished", "cut",     "echo",  "hang",
                                        "own", "lost",     "refused", "stuck", NULL};
    return names[value];
}

const tg_field tg_resume_point_fields[] = {
    FIELD(tg_resume_point, "verified", FLAG, verified),
    FIELD(tg_resume_point, "job_can_load", FLAG, job_can_load),
    FIELD(tg_resume_point, "snapshot", FLAG, snapshot),
    FIELD(tg_resume_point, "attempt", INT32, attempt),
    FIELD(tg_resume_point, "ranks", INT32, ranks),
    FIELD(tg_resume_point, "generation", INT64, serial),
    FIELD(tg_resume_point, "step", STEP, step),
    FIELD(tg_resume_point, "time", REAL, time),
    FIELD(tg_resume_point, "label", TEXT, label),
    FIELD(tg_resume_point, "checkpoint", TEXT, checkpoint),
    FIELD(tg_resume_point, "sidecar", TEXT, sidecar),
    {0},
};

static const tg_field status_fields[] = {
    FIELD(tg_node_status, "life", INT32, life),
    FIELD(tg_node_status, "beat", INT64, beat),
    FIELD(tg_node_status, "time", REAL, time),
    FIELD(tg_node_status, "host", TEXT, host),
    FIELD(tg_node_status, "pid", INT64, pid),
    FIELD(tg_node_status, "pid_start", HEX, pid_start),
    FIELD(tg_node_status, "allocation", TEXT, allocation),
    FIELD(tg_node_status, "run", HEX, run),
    CHOOSE(tg_node_status, "state", state, tg_node_state_name),
    FIELD(tg_node_status, "round", INT32, round),
    FIELD(tg_node_status, "attempt", INT32, attempt),
    FIELD(tg_node_status, "job_host", TEXT, job_host),
    CHOOSE(tg_node_status, "ending", ending, ending_names),
    FIELD(tg_node_status, "failed", REAL, failed),
    FIELD(tg_node_status, "stopping", FLAG, stopping),
    FIELD(tg_node_status, "stop_requested", FLAG, stop_requested),
    FIELD(tg_node_status, "overdue", FLAG, overdue),
    FIELD(tg_node_status, "moves", INT64, moves),
    FIELD(tg_node_status, "step", STEP, step),
    CHOOSE(tg_node_status, "phase", phase, tg_phase_name),
    CHOOSE(tg_node_status, "resume", resume, tg_resume_name),
    FIELD(tg_node_status, "effects", HEX, effects),
    NEST(tg_node_status, "newest", newest, newest.exists, tg_resume_point_fields),
    {0},
};

json_t *tg_node_status_to_json(const tg_node_status *status) {
    json_t *json = tg_fields_write(json_object(), status_fields, status);
    tg_journal_write_ranks(json, &status->ranks, status->overdue || status->ending);
    return json;
}

void tg_node_status_from_json(const json_t *json, tg_node_status *status) {
    memset(status, 0, sizeof *status);
    status->step = status->newest.step = TG_NO_STEP;
    tg_fields_read(json, status_fields, status);
    tg_journal_read_ranks(json, &status->ranks);
}

static bool name_status_file(char *out, const char *folder, int node, tg_error *error) {
    tg_figure name;
    TG_FORMAT(name.text, TG_NODES_FOLDER "/post-%d.json", node);
    return tg_path_join(out, folder, name.text, error);
}

bool tg_node_status_read(const char *folder, int node, tg_node_status *status, tg_error *error) {
    char path[TG_PATH_MAX];
    json_t *json = name_status_file(path, folder, node, error) ? tg_claim_read_file(path, error) : NULL;
    if (!json)
        return false;
    tg_node_status_from_json(json, status);
    json_decref(json);
    return true;
}

bool tg_node_status_write(const char *folder, int node, tg_node_status *status, double *lead,
                          tg_error *error) {
    char path[TG_PATH_MAX], staged[TG_PATH_MAX], name[64];
    TG_FORMAT(name, TG_NODES_FOLDER "/.post-%d-%d", node, status->life);
    status->beat++;
    status->time = tg_clock_wall();
    json_t *json = tg_node_status_to_json(status);
    /* A running node that loses its status is taken for lost, which it is. An ending must last. */
    bool ok = name_status_file(path, folder, node, error) && tg_path_join(staged, folder, name, error) &&
              tg_claim_write_file(staged, json, status->state != TG_NODE_RUNNING, error) &&
              tg_file_rename(staged, path, error);
    json_decref(json);
    tg_file_info info;
    if (ok && lead && tg_file_describe(path, &info, NULL)) {
        double stamp = (double)info.modified_ns / 1e9, now = tg_clock_wall();
        bool agrees = stamp > status->time - clock_tolerance && stamp < now + clock_tolerance;
        *lead = agrees ? 0 : stamp - (status->time + now) / 2;
    }
    return ok;
}
