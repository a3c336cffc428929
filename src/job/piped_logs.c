/* Tells the ledger which files get this process's output through a pipeline (ledger/piped_logs.h). */
#include "ledger/piped_logs.h"

#include "job/ledger.h"
#include "os/pipeline.h"

enum { MOST_LOGS = 8 };

typedef struct {
    char path[TG_PATH_MAX];
    int64_t writer;
    bool is_noted, has_start;
} piped_log;

static struct {
    piped_log logs[MOST_LOGS];
    int count;
    bool has_looked;
} self;

static void add_log(const char *path, int64_t writer) {
    if (self.count < MOST_LOGS && tg_job_ledger_normal(self.logs[self.count].path, path, true))
        self.logs[self.count++].writer = writer;
}

void tg_job_piped_logs_note(bool resumes) {
    char start[TG_PIPED_START];
    if (!self.has_looked && tg_job_ledger_board()->has_shell)
        tg_pipeline_find_logs(add_log);
    self.has_looked = true;
    /* A log that was still empty is noted again once it has a start. */
    for (piped_log *log = self.logs; log < self.logs + self.count; log++) {
        if (log->has_start)
            continue;
        log->has_start = tg_piped_logs_digest_start(start, log->path);
        if (log->has_start || !log->is_noted)
            tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_PIPED,
                                         .flags = resumes ? TG_FLAG_APPENDS : 0,
                                         .size = log->writer,
                                         .name = start,
                                         .path = log->path});
        log->is_noted = true;
    }
}
