/* Python's audit hook, by which we hear of every open, rename, removal and copy. It is in C because Python
 * calls it for all audited events, id() among them, and because torch.compile would trace a Python function.
 */
#include <string.h>

#include "job/ledger.h"
#include "job/python.h"
#include "job/save.h"

static struct { int64_t write, append, truncate, exclusive; /* flags of os.open */ } open_flags;
static void *on_name;
static bool wants_names;

/* An event's paths, and its flags if it has any. */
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

/* Each of these returns whether the job is making a new name. */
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

static bool on_rename(change what) {
    bool is_new = tg_job_ledger_rename(what.path, what.to);
    tg_job_save_renaming(what.path, what.to);
    return is_new;
}

static bool on_link(change what) {
    tg_job_save_copying(what.path, what.to);
    return tg_job_ledger_write(what.to, TG_WRITE_EXCLUSIVE);
}

static bool on_symlink(change what) {
    return tg_job_ledger_write(what.to, TG_WRITE_EXCLUSIVE);
}

static bool on_copy(change what) {
    tg_job_ledger_copy(what.path, what.to);
    tg_job_save_copying(what.path, what.to);
    return false;
}

static bool on_mkdir(change what) {
    return tg_job_ledger_make_folder(what.path);
}

static bool on_remove(change what) {
    tg_job_ledger_remove(what.path, false);
    return false;
}

static bool on_rmtree(change what) {
    tg_job_ledger_remove(what.path, true);
    return false;
}

static bool on_truncate(change what) {
    return tg_job_ledger_write(what.path, TG_WRITE_UPDATE);
}

static bool on_command(change what) {
    (void)what;
    return true;
}

/* A path is relative to the folder argument, unless that is negative. We leave such calls out. */
static const struct {
    const char *name;
    bool (*handle)(change what);
    int paths, first_folder, folders;
} events[] = {
    {"open", on_open, 1, 0, 0},
    {"os.rename", on_rename, 2, 2, 2},
    {"os.link", on_link, 2, 2, 2},
    {"os.symlink", on_symlink, 2, 2, 1},
    {"os.mkdir", on_mkdir, 1, 2, 1},
    {"os.remove", on_remove, 1, 1, 1},
    {"os.truncate", on_truncate, 1, 0, 0},
    {"shutil.copyfile", on_copy, 2, 0, 0},
    {"shutil.rmtree", on_rmtree, 1, 0, 0},
    {"os.system", on_command, 0, 0, 0},
    {"subprocess.Popen", on_command, 0, 0, 0},
};

static int64_t number_argument(void *arguments, ptrdiff_t at) {
    void *number = tg_python.tuple_item(arguments, at);
    return number ? tg_python.as_number(number) : 0;
}

static int audit(const char *event, void *arguments, void *unused) {
    (void)unused;
    const tg_progress *progress = event[0] == 'o' || event[0] == 's' ? tg_job_progress() : NULL;
    size_t kind = 0;
    while (progress && kind < TG_COUNT(events) && strcmp(event, events[kind].name) != 0)
        kind++;
    if (!progress || kind == TG_COUNT(events) || progress->role == TG_ROLE_LOADER_WORKER)
        return 0;
    change what = {.flags = events[kind].handle == on_open ? number_argument(arguments, 2) : 0};
    bool is_replaying = tg_job_ledger_is_replaying(), is_new = false;
    bool counts =
        what.flags >= 0 && (events[kind].handle != on_open || is_replaying || what.flags & open_flags.write);
    for (int at = 0; counts && at < events[kind].folders; at++)
        counts = number_argument(arguments, events[kind].first_folder + at) < 0;
    void *paths[2] = {NULL, NULL};
    for (int at = 0; counts && at < events[kind].paths; at++)
        counts = tg_python.encode_path(tg_python.tuple_item(arguments, at), &paths[at]);
    if (counts && events[kind].handle == on_open) /* only os.open has no mode */
        what.may_be_elsewhere = !tg_python.encode_path(tg_python.tuple_item(arguments, 1), &paths[1]);
    tg_python.clear_error(); /* the path was a descriptor, say */
    if (counts) {
        what.path = paths[0] ? tg_python.as_text(paths[0]) : NULL;
        what.to = paths[1] ? tg_python.as_text(paths[1]) : NULL;
        /* The GIL guards what a restart has read of the ledger. */
        void *thread = is_replaying ? NULL : tg_python.leave();
        is_new = events[kind].handle(what);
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
