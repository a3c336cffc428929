/* Keeps files that the job, or the shell around it, is right to replace but may need again. */
#include <string.h>

#include "job/identity.h"
#include "job/ledger.h"
#include "ledger/content.h"
#include "ledger/held.h"
#include "ledger/versions.h"
#include "os/owner.h"
#include "store/generation_name.h"
#include "store/save.h"

enum { NEWEST_RESULTS = 16 };

static char results[NEWEST_RESULTS][TG_PATH_MAX];
static atomic_uint result_count;

void tg_job_keep_in_mind(const char *normal) {
    for (int at = 0; at < NEWEST_RESULTS; at++)
        if (strcmp(results[at], normal) == 0)
            return;
    tg_text_format(results[result_count++ % NEWEST_RESULTS], TG_PATH_MAX, "%s", normal);
}

void tg_job_keep_results(void) {
    const tg_files_board *board = tg_job_ledger_board();
    char version[TG_VERSION_NAME];
    tg_file_info info;
    for (int at = 0; board->has_shell && at < NEWEST_RESULTS && results[at][0]; at++) {
        if (!tg_file_describe(results[at], &info, NULL) || info.kind != TG_FILE_REGULAR || info.is_link)
            continue;
        tg_version_keep(version, board->own_folder, results[at], &info, true, true);
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_REPLACE,
                                     .flags = TG_FLAG_TRAINING,
                                     .size = (int64_t)info.size,
                                     .name = version,
                                     .path = results[at]});
    }
}

bool tg_job_keep_forgotten(const char *normal, const tg_file_info *info) {
    char kept[TG_PATH_MAX], text[2 * TG_PATH_MAX];
    bool is_history = tg_text_ends_with(normal, ".json") && info->size <= TG_SMALL_FILE;
    if (info->is_link || info->modified_ns >= tg_job_ledger_own_resume_ns() ||
        !(is_history || tg_name_read(normal).best))
        return false;
    TG_FORMAT(kept, "%s/attempt-%d/" TG_HELD_KEPT, tg_job_ledger_board()->own_folder, tg_job_attempt() - 1);
    TG_FORMAT(text, "%04x-%s", (unsigned)tg_text_hash(TG_HASH_START, normal, strlen(normal)) & 0xFFFF,
              tg_path_name(normal));
    if (!tg_owner_ensure_folder(kept, NULL) || !tg_path_join(kept, kept, text, NULL) ||
        !tg_content_place(normal, kept, !is_history, NULL) || is_history)
        return false;
    const char *here = tg_job_ledger_board()->working_folder;
    TG_FORMAT(text, "the job is replacing %s; in case its checkpoint lacks the best score, the old one is %s",
              tg_path_name(normal), kept + (tg_save_path_within(kept, here) ? strlen(here) + 1 : 0));
    tg_job_notice(text);
    return true;
}
