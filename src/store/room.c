#include "store/room.h"

#include <string.h>

#include "base/text.h"
#include "disk/ledger_entry.h"
#include "store/save.h"

#define VERSIONS TG_LEDGER_FOLDER "/" TG_LEDGER_VERSIONS
#define ADAPTERS "adapters"

/* The free space is read ten times a second, and a job that writes gigabytes a second cannot use this up
 * between two readings. */
static const uint64_t margin = UINT64_C(4) << 30;
enum { SHARE_OF_TIGHT_DISK = 100, FOLDER_DEPTH = 4 };
/* Less than this frees too little to be worth a resume point. */
enum { NEGLIGIBLE = 64 << 10 };

typedef void file_visitor(void *context, const char *path, const tg_file_info *info);

typedef struct {
    file_visitor *visit;
    void *context;
} walking;

static void walk_path(const walking *self, const char *path, int depth) {
    tg_file_info info;
    /* A staged file is its writer's. */
    if ((depth && tg_text_starts_with(tg_path_name(path), TG_OURS_PREFIX)) ||
        !tg_file_describe(path, &info, NULL) || info.is_link)
        return;
    if (info.kind == TG_FILE_REGULAR)
        self->visit(self->context, path, &info);
    else if (info.kind == TG_FILE_FOLDER && depth < FOLDER_DEPTH)
        TG_EACH_ENTRY (entry, path)
            walk_path(self, entry.path, depth + 1);
}

static void walk(const char *run_folder, const char *part, file_visitor *visit, void *context) {
    char path[TG_PATH_MAX];
    if (tg_path_join(path, run_folder, part, NULL))
        walk_path(&(walking){visit, context}, path, 0);
}

static bool walk_tree(void *context, const char *path, bool may_be_shared) {
    if (!may_be_shared)
        walk_path(context, path, 1);
    return true;
}

/* With --dir, the job may have a folder of the same name. */
static void walk_ours(const char *run_folder, const char *part, tg_ours_place place, file_visitor *visit,
                      void *context) {
    char path[TG_PATH_MAX];
    if (tg_path_join(path, run_folder, part, NULL))
        tg_ours_visit(
            &(tg_ours_folder){.path = path, .place = place, .exclusive = tg_ours_is_exclusive(path)},
            walk_tree, &(walking){.visit = visit, .context = context});
}

static void add_size(void *sum, const char *path, const tg_file_info *info) {
    (void)path;
    *(uint64_t *)sum += info->size;
}

static void add_size_unless_shared(void *sum, const char *path, const tg_file_info *info) {
    if (info->links < 2)
        add_size(sum, path, info);
}

/* The store's links count in full, since the job may remove its own names for those files at any moment. */
static uint64_t held_in(const char *run_folder) {
    uint64_t sum = 0;
    walk_ours(run_folder, TG_STORE_FOLDER, TG_IN_STORE, add_size, &sum);
    walk(run_folder, VERSIONS, add_size_unless_shared, &sum);
    walk_ours(run_folder, ADAPTERS, TG_IN_ADAPTERS, add_size_unless_shared, &sum);
    return sum;
}

bool tg_room_is_tight(uint64_t free_bytes) {
    return free_bytes < margin;
}

/* `taken` is how much of the free space must lie beyond the margin. */
static bool allows(const char *run_folder, uint64_t size, uint64_t taken) {
    uint64_t room;
    if (!tg_folder_free_space(run_folder, &room, NULL) || room >= margin + taken)
        return true;
    uint64_t share = room / SHARE_OF_TIGHT_DISK;
    return size <= share && held_in(run_folder) <= share - size;
}

bool tg_room_allows(const char *run_folder, uint64_t size) {
    return allows(run_folder, size, 2 * size);
}

bool tg_room_allows_link(const char *run_folder, uint64_t size) {
    return allows(run_folder, size, 0);
}

typedef struct {
    const char *run_folder;
    uint64_t wanted;
    bool resuming;
    tg_holding holding; /* what is being given up */
    unsigned given_up;
} yielding;

/* We may keep twice the share that we may take, so that a file is not made only to be removed. */
static bool must_yield(const yielding *self) {
    uint64_t room;
    if (!tg_folder_free_space(self->run_folder, &room, NULL))
        return false;
    return room < self->wanted || (tg_room_is_tight(room) &&
                                   held_in(self->run_folder) > 2 * room / SHARE_OF_TIGHT_DISK + NEGLIGIBLE);
}

static void give_up_file(yielding *self, const char *path) {
    if (tg_file_remove(path, NULL))
        self->given_up |= 1U << self->holding;
}

static void give_up_version(void *self, const char *path, const tg_file_info *info) {
    if (info->links < 2)
        give_up_file(self, path);
}

static void give_up_versions(yielding *self) {
    self->holding = TG_HOLDING_VERSIONS;
    if (must_yield(self))
        walk(self->run_folder, VERSIONS, give_up_version, self);
}

static void give_up_state(void *self, const char *path, const tg_file_info *info) {
    const char *suffix = strrchr(path, '.');
    if (info->size >= NEGLIGIBLE && suffix && (strcmp(suffix, ".pt") == 0 || strcmp(suffix, ".ckpt") == 0))
        give_up_file(self, path);
}

/* The job's own files still make a generation, as long as they are at their paths. */
static void give_up_contents(yielding *self, tg_save *save) {
    char path[TG_PATH_MAX];
    for (size_t at = 0; at < save->count; at++) {
        const tg_saved_file *file = &save->files[at];
        bool is_sidecar = !file->path[0];
        if (file->size < NEGLIGIBLE || (self->resuming && save->label[0]) ||
            !tg_save_path(path, save, file->name) || !tg_file_exists(path))
            continue;
        give_up_file(self, path);
        if (is_sidecar && at && at + 1 == save->count) {
            tg_save without = *save;
            without.count--;
            tg_save_commit(&without, true, NULL);
        }
    }
}

static tg_holding holding_of(const tg_save *save) {
    char mark[TG_PATH_MAX];
    if (save->snapshot)
        return TG_HOLDING_SNAPSHOTS;
    return tg_save_path(mark, save, TG_SAVE_SPARE) && tg_file_exists(mark) ? TG_HOLDING_SPARES
                                                                           : TG_HOLDING_LAST_GOOD;
}

/* Oldest first. */
static void give_up_saves(yielding *self, const tg_saves *saves, tg_holding holding) {
    self->holding = holding;
    for (tg_save *save = saves->saves; save != saves->saves + saves->count; save++) {
        if (holding_of(save) != holding)
            continue;
        if (!must_yield(self))
            return;
        if (holding == TG_HOLDING_LAST_GOOD) {
            give_up_contents(self, save);
        } else {
            tg_save_drop(save);
            self->given_up |= 1U << holding;
        }
    }
    /* An old version may have been a second link to what has just gone. */
    give_up_versions(self);
}

unsigned tg_room_give_way(const char *run_folder, uint64_t wanted, bool resuming) {
    yielding self = {.run_folder = run_folder, .wanted = wanted, .resuming = resuming};
    char store[TG_PATH_MAX];
    tg_saves saves;
    if (!must_yield(&self))
        return 0;
    give_up_versions(&self);
    if (!tg_path_join(store, run_folder, TG_STORE_FOLDER, NULL) || !tg_saves_load(&saves, store, NULL))
        return self.given_up;
    give_up_saves(&self, &saves, TG_HOLDING_SPARES);
    if (!resuming) {
        give_up_saves(&self, &saves, TG_HOLDING_SNAPSHOTS);
        self.holding = TG_HOLDING_STATES;
        if (must_yield(&self))
            walk_ours(run_folder, ADAPTERS, TG_IN_ADAPTERS, give_up_state, &self);
    }
    give_up_saves(&self, &saves, TG_HOLDING_LAST_GOOD);
    tg_saves_free(&saves);
    return self.given_up;
}

static void remove_if_same(void *context, const char *path, const tg_file_info *info) {
    const tg_file_info *file = context;
    if (info->inode == file->inode && info->device == file->device)
        tg_file_remove(path, NULL);
}

void tg_room_let_go(const char *run_folder, const tg_file_info *file) {
    if (file->links > 1)
        walk(run_folder, VERSIONS, remove_if_same, (void *)file);
}

#define SHORT_OF_ROOM "the disk is short of room, so "

const char *tg_room_explain(tg_holding holding) {
    static const char *const notices[] = {
        [TG_HOLDING_VERSIONS] =
            SHORT_OF_ROOM "we dropped the old versions of the job's files: a restart cannot put them back",
        [TG_HOLDING_SPARES] =
            SHORT_OF_ROOM "we dropped our spare generations: a restart cannot go back to them",
        [TG_HOLDING_SNAPSHOTS] = SHORT_OF_ROOM "no snapshot is kept on it while the job runs: only those in "
                                               "memory are left, which a power cut would lose",
        [TG_HOLDING_STATES] = SHORT_OF_ROOM "we keep no training state of our own on it: a restart may "
                                            "repeat finished training, or be only approximate",
        [TG_HOLDING_LAST_GOOD] = SHORT_OF_ROOM "we are keeping no copy of the job's checkpoints: if the "
                                               "newest is damaged, there is none to go back to",
    };
    return notices[holding];
}
