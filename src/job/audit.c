/* Python's audit hook, by which we hear of every open, rename, removal and copy. It is in C because Python
 * calls it for all audited events, id() among them, and because torch.compile would trace a Python
 * function. */
#include <string.h>

#include "job/ledger.h"
#include "job/python.h"
#include "job/save.h"

static struct { int64_t write, append, truncate, exclusive; /* flags of os.open */ } open_flags;
static void *on_name;
static bool wants_names;

/* A change is an event's paths, and its flags if it has any. */
typedef struct {
    const char *path, *to;
    int64_t flags;
    bool may_be_elsewhere; /* os.open does not tell of its dir_fd, so we must not empty what is at `path` */
} change;

static tg_write choose_write(int64_t flags) {
    return flags & open_flags.exclusive  ? TG_WRITE_EXCLUSIVE
           : flags & open_flags.truncate ? TG_WRITE_TRUNCATE
           : flags & open_flags.append   ? TG_WRITE_APPEND
                                         : TG_WRITE_UPDATE;
}

static bool on_open(change what) {
    char normal[TG_PATH_MAX];
    if (what.flags & open_flags.write) {
        /* The ledger comes first: it may give the file a new inode, which spares the store a copy. */
        tg_write how = choose_write(what.flags);
        bool is_new = tg_job_ledger_write(
            what.path, how == TG_WRITE_TRUNCATE && what.may_be_elsewhere ? TG_WRITE_UPDATE : how);
        tg_job_save_opening(what.path, (what.flags & (open_flags.truncate | open_flags.exclusive)) != 0);
        return is_new;
    }
    if (tg_job_ledger_normal(normal, what.path, true)) {
        tg_job_ledger_note_use(normal, true);
        tg_job_places_reveal(normal);
    }
    return false;
}

typedef enum { OPEN, RENAME, LINK, SYMLINK, MKDIR, REMOVE, TRUNCATE, COPY, RMTREE, SYSTEM, POPEN } event_kind;

/* A path is relative to the folder argument, unless that is negative. We leave such calls out. */
static const struct {
    const char *name;
    int paths, first_folder, folders;
} events[] = {
    [OPEN] = {"open", 1, 0, 0},
    [RENAME] = {"os.rename", 2, 2, 2},
    [LINK] = {"os.link", 2, 2, 2},
    [SYMLINK] = {"os.symlink", 2, 2, 1},
    [MKDIR] = {"os.mkdir", 1, 2, 1},
    [REMOVE] = {"os.remove", 1, 1, 1},
    [TRUNCATE] = {"os.truncate", 1, 0, 0},
    [COPY] = {"shutil.copyfile", 2, 0, 0},
    [RMTREE] = {"shutil.rmtree", 1, 0, 0},
    [SYSTEM] = {"os.system", 0, 0, 0},
    [POPEN] = {"subprocess.Popen", 0, 0, 0},
};

/* Returns whether the job is making a new name, or starting a command that may. */
static bool handle(event_kind kind, change what) {
    bool is_new = kind == OPEN ? on_open(what) : kind == SYSTEM || kind == POPEN;
    if (kind == LINK || kind == COPY)
        tg_job_save_copying(what.path, what.to);
    if (kind == RENAME) {
        is_new = tg_job_ledger_rename(what.path, what.to);
        tg_job_save_renaming(what.path, what.to);
    } else if (kind == LINK || kind == SYMLINK) {
        is_new = tg_job_ledger_write(what.to, TG_WRITE_EXCLUSIVE);
    } else if (kind == MKDIR) {
        is_new = tg_job_ledger_make_folder(what.path);
    } else if (kind == TRUNCATE) {
        is_new = tg_job_ledger_write(what.path, TG_WRITE_UPDATE);
    } else if (kind == REMOVE || kind == RMTREE) {
        tg_job_ledger_remove(what.path, kind == RMTREE);
    } else if (kind == COPY) {
        tg_job_ledger_copy(what.path, what.to);
    }
    return is_new;
}

static int audit(const char *event, void *arguments, void *unused) {
    (void)unused;
    const tg_progress *progress = event[0] == 'o' || event[0] == 's' ? tg_job_progress() : NULL;
    size_t kind = 0;
    while (progress && kind < TG_COUNT(events) && strcmp(event, events[kind].name) != 0)
        kind++;
    if (!progress || kind == TG_COUNT(events) || progress->role == TG_ROLE_LOADER_WORKER)
        return 0;
    change what = {.flags = kind == OPEN ? tg_python_number_argument(arguments, 2) : 0};
    bool is_replaying = tg_job_ledger_is_replaying(), is_new = false;
    bool counts = what.flags >= 0 && (kind != OPEN || is_replaying || what.flags & open_flags.write);
    for (int at = 0; counts && at < events[kind].folders; at++)
        counts = tg_python_number_argument(arguments, events[kind].first_folder + at) < 0;
    void *paths[2] = {NULL, NULL};
    for (int at = 0; counts && at < events[kind].paths; at++)
        counts = tg_python.encode_path(tg_python.tuple_item(arguments, at), &paths[at]);
    if (counts && kind == OPEN) /* only os.open has no mode */
        what.may_be_elsewhere = !tg_python.encode_path(tg_python.tuple_item(arguments, 1), &paths[1]);
    tg_python.clear_error(); /* the path was a descriptor, say */
    if (counts) {
        what.path = paths[0] ? tg_python.as_text(paths[0]) : NULL;
        what.to = paths[1] ? tg_python.as_text(paths[1]) : NULL;
        /* The GIL guards what a restart has read of the ledger. */
        void *thread = is_replaying ? NULL : tg_python.leave();
        is_new = handle((event_kind)kind, what);
        if (thread)
            tg_python.enter(thread);
    }
    tg_python.release(paths[0]);
    tg_python.release(paths[1]);
    if (!is_new || !wants_names)
        return 0;
    void *answer = tg_python.call_with(on_name, arguments, NULL);
    tg_python.release(answer);
    return answer ? 0 : -1; /* it raises only what ends the job anyway, such as KeyboardInterrupt */
}

int tg_job_audit_start(void *name_handler, int write_flags, int append, int truncate, int exclusive) {
    open_flags.write = write_flags;
    open_flags.append = append;
    open_flags.truncate = truncate;
    open_flags.exclusive = exclusive;
    on_name = name_handler;
    if (tg_python.add_audit_hook(audit, NULL) != 0)
        return false;
    tg_job_trial_watching();
    return true;
}

void tg_job_audit_want_names(int wanted) {
    wants_names = wanted;
}
