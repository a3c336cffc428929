#include "checkpoint/room.h"

#include "checkpoint/save.h"

#define VERSIONS "files/versions"
#define ADAPTERS "adapters"

static const uint64_t margin = UINT64_C(4) << 30;
enum { SHARE_OF_TIGHT_DISK = 100, FOLDER_DEPTH = 3 };

typedef struct {
    const char *folder;
    int depth;
    bool with_links; /* count the files that have other names too */
    uint64_t bytes;
} weighing;

static uint64_t weigh(const char *parent, const char *name, int depth, bool with_links);

static bool weigh_entry(void *context, const char *name) {
    weighing *self = context;
    self->bytes += weigh(self->folder, name, self->depth, self->with_links);
    return true;
}

static uint64_t weigh(const char *parent, const char *name, int depth, bool with_links) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_path_join(path, parent, name, NULL) || !tg_file_describe(path, &info, NULL) || info.is_link)
        return 0;
    if (info.kind != TG_FILE_FOLDER)
        return with_links || info.links < 2 ? info.size : 0;
    weighing self = {.folder = path, .depth = depth + 1, .with_links = with_links};
    if (depth < FOLDER_DEPTH)
        tg_folder_list(path, weigh_entry, &self, NULL);
    return self.bytes;
}

/* The store's links count in full, since the job may replace its own names for those files at any moment. */
static uint64_t held_in(const char *run_folder) {
    return weigh(run_folder, TG_STORE_FOLDER, 0, true) + weigh(run_folder, VERSIONS, 0, false) +
           weigh(run_folder, ADAPTERS, 0, false);
}

bool tg_room_allows(const char *run_folder, uint64_t size) {
    uint64_t room;
    if (!tg_folder_free_space(run_folder, &room, NULL) || (room > margin && (room - margin) / 2 >= size))
        return true;
    uint64_t share = room / SHARE_OF_TIGHT_DISK;
    return size <= share && held_in(run_folder) <= share - size;
}
