/* The job's side of store/room.h: our copies give way to its saves. */
#include "job/save.h"

/* Less than this in the old file gives a save in place too little more room to be worth finding its size. */
enum { SMALL_FILE = 64 << 10, BLOCK = 4096 };

int tg_job_room_allows(uint64_t size, int holding) {
    if (!tg_job_progress() || tg_room_allows(tg_job_run_folder(), size))
        return true;
    tg_job_notice(tg_room_explain((tg_holding)holding));
    return false;
}

bool tg_job_room_make(const char *folder, uint64_t wanted) {
    uint64_t room;
    tg_file_info there, here;
    if (!tg_folder_free_space(folder, &room, NULL) || room >= wanted ||
        !tg_file_describe(folder, &there, NULL) || !tg_file_describe(tg_job_run_folder(), &here, NULL) ||
        there.device != here.device)
        return false;
    unsigned given_up =
        tg_room_give_way(tg_job_run_folder(), wanted, tg_channel_is_resuming(tg_job_channel()));
    for (tg_holding holding = 0; holding < TG_HOLDING_COUNT; holding++)
        if (given_up >> holding & 1)
            tg_job_notice(tg_room_explain(holding));
    return given_up;
}

/* Finds the folder that holds the file itself, past any link. False for a file of our own. */
static bool locate(char *folder, const char *path) {
    char target[TG_PATH_MAX];
    if (!tg_job_progress() || !tg_path_resolve(target, path, NULL))
        return false;
    tg_path_parent(folder, target);
    char run_folder[TG_PATH_MAX];
    tg_path_parent(run_folder, tg_job_store());
    return !tg_save_path_within(folder, run_folder);
}

int tg_job_room_give_all(const char *path) {
    char folder[TG_PATH_MAX];
    return locate(folder, path) && tg_job_room_make(folder, UINT64_MAX);
}

int tg_job_room_wants_size(const char *path, int refused) {
    char folder[TG_PATH_MAX];
    tg_file_info old;
    uint64_t room;
    if (!tg_file_describe(path, &old, NULL) || old.kind != TG_FILE_REGULAR || !locate(folder, path))
        return false;
    if (refused)
        return old.size >= SMALL_FILE;
    return tg_folder_free_space(folder, &room, NULL) && room < old.size + old.size / 4 + BLOCK;
}

tg_fit tg_job_room_fit(const char *path, const tg_file_info *old, uint64_t size, uint64_t room_at_most) {
    char folder[TG_PATH_MAX];
    uint64_t room, with_record = size + 4 * (uint64_t)BLOCK;
    if (!locate(folder, path))
        return TG_FIT_UNKNOWN;
    tg_job_room_make(folder, with_record);
    if (!tg_folder_free_space(folder, &room, NULL))
        return TG_FIT_UNKNOWN;
    room = room < room_at_most ? room : room_at_most;
    if (room >= with_record)
        return TG_FIT_BESIDE;
    /* A size that was measured is a little off, and a save that would have fitted must not fail. */
    return size - size / 1000 <= room + old->size + BLOCK ? TG_FIT_IN_PLACE : TG_FIT_NOWHERE;
}
