#include "watch/activity.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "watch/collectives.h"
#include "watch/progress.h"

enum {
    SEEN = 8192,
    GLIMPSES = 12,
    WINDOW = 4 * GLIMPSES,
    SPIN_STATES = 14,
    GLIMPSED_PROCESSES = 16,
    OTHER_THREADS = 64
};
static const double busy_share = 0.05;     /* of a core */
static const double bulk_rate = 128 << 10; /* bytes a second: more than a logger's thread writes */

typedef struct {
    tg_process_activity activity;
    uint64_t thread_io;
    int64_t our_thread;
    bool was_busy, was_bulky;
    uint64_t states[WINDOW]; /* from the newest glimpses */
} record;

struct tg_activity {
    double time;
    uint32_t questions[2]; /* to the flight recorders, by the last two surveys of this silence */
    int count;
    record records[TG_ACTIVITY_PROCESSES], earlier[TG_ACTIVITY_PROCESSES];
    tg_observation observations[TG_ACTIVITY_PROCESSES];
    uint64_t stacks[SEEN]; /* hashes; a newcomer may take an older one's place */
};

/* Frames that are on a stack only while compiling, never while running what was compiled. */
static const char *const compiler_files[] = {
    "_dynamo/convert_frame.py", "_inductor/async_compile.py", "_inductor/graph.py",
    "_inductor/scheduler.py",   "triton/compiler/",           "utils/cpp_extension.py",
    "numba/core/compiler.py",   "jax/_src/compiler.py",
};
static const struct {
    const char *file, *function;
} prompts[] = {{"pdb.py", "interaction"},
               {"pydevd.py", "do_wait_suspend"},
               {"code.py", "interact"},
               {"IPython/terminal/", "interact"},
               {"pudb/", "interaction"}};

/* On Windows, Python waits for these through a thread or an event, which from outside is a lock. */
static const struct {
    const char *file, *function;
    tg_wait wait;
} indirect_waits[] = {{"/subprocess.py", "_communicate", TG_WAIT_CHILD},
                      {"/multiprocessing/connection.py", "_recv_bytes", TG_WAIT_PIPE}};

tg_activity *tg_activity_new(void) {
    return calloc(1, sizeof(tg_activity));
}

int tg_activity_count(const tg_activity *survey) {
    return survey->count;
}

static bool was_seen(const uint64_t *table, uint64_t hash) {
    return table[hash % SEEN] == hash || table[hash / SEEN % SEEN] == hash;
}

static void remember(uint64_t *table, uint64_t hash) {
    if (!was_seen(table, hash))
        table[(table[hash % SEEN] ? hash / SEEN : hash) % SEEN] = hash;
}

typedef struct {
    tg_observation *observation;
    int64_t thread;
    uint64_t hash;
    tg_call call;
    bool joins; /* that thread waits in Python's threading module */
    int other_count;
    int64_t others[OTHER_THREADS];
} stack_walk;

static bool read_frame(void *context, const tg_python_frame *frame) {
    stack_walk *walk = context;
    char file[sizeof frame->file];
    TG_FORMAT(file, "%s", frame->file);
    for (char *at = file; (at = strchr(at, '\\'));)
        *at = '/';
    for (size_t i = 0; i < TG_COUNT(compiler_files); i++)
        walk->observation->compiling |= strstr(file, compiler_files[i]) != NULL;
    for (size_t i = 0; i < TG_COUNT(prompts); i++)
        walk->observation->debugging |=
            strstr(file, prompts[i].file) && strcmp(frame->function, prompts[i].function) == 0;
    tg_wait *wait = &walk->observation->thread.wait;
    bool is_observed = walk->thread ? frame->thread == walk->thread : frame->is_main;
    if (is_observed && frame->depth == 0)
        walk->call = tg_collectives_read_frame(frame);
    for (size_t i = 0; is_observed && i < TG_COUNT(indirect_waits); i++)
        if ((*wait == TG_WAIT_LOCK || *wait == TG_WAIT_TIMED_LOCK) && strstr(file, indirect_waits[i].file) &&
            strcmp(frame->function, indirect_waits[i].function) == 0)
            *wait = indirect_waits[i].wait;
    if (frame->is_main || (walk->thread && frame->thread == walk->thread)) {
        walk->hash = tg_text_hash(walk->hash, file, strlen(file));
        walk->hash = tg_text_hash(walk->hash, &frame->line, sizeof frame->line);
        walk->joins |= frame->depth == 0 && strcmp(tg_path_name(file), "threading.py") == 0;
    } else if (frame->depth == 0 && frame->thread && walk->other_count < OTHER_THREADS) {
        walk->others[walk->other_count++] = frame->thread;
    }
    return true;
}

static bool is_among(const uint64_t *states, int count, uint64_t state) {
    while (count-- > 0)
        if (states[count] == state)
            return true;
    return false;
}

/* A spin goes round a handful of states; work, however repetitive, has hundreds. The states must also come
 * again from one survey to the next, since on a loaded machine a thread may get no turn between glimpses. */
static tg_busy look_closely(record *process, int64_t thread) {
    enum { EARLIER = WINDOW - GLIMPSES };
    uint64_t *states = process->states;
    memmove(states, states + GLIMPSES, EARLIER * sizeof *states);
    int taken = 0, repeats = 0, in_driver = 0, distinct = 0;
    for (int i = EARLIER; i < WINDOW; i++) {
        tg_register_sample glimpse;
        states[i] = 0;
        if (!tg_inspect_registers(process->activity.process.pid, thread, &glimpse))
            continue;
        taken++;
        repeats += is_among(states, EARLIER, states[i] = glimpse.state);
        in_driver += glimpse.in_gpu_driver;
        tg_clock_sleep(0.001);
    }
    for (int i = 0; i < WINDOW; i++)
        distinct += !is_among(states, i, states[i]);
    if (!taken)
        return TG_BUSY_UNKNOWN;
    if (2 * in_driver > taken)
        return TG_BUSY_GPU_WAIT;
    return 2 * repeats > taken && distinct <= SPIN_STATES ? TG_BUSY_SPINNING : TG_BUSY_COMPUTING;
}

static const record *find_earlier(const tg_activity *survey, int count, tg_process process) {
    for (const record *old = survey->earlier; old < survey->earlier + count; old++)
        if (old->activity.process.pid == process.pid && old->activity.process.start == process.start)
            return old;
    return NULL;
}

static tg_rank_sight *find_sight(const tg_activity_request *request, int64_t pid) {
    for (int i = 0; i < request->sight_count; i++)
        if (request->sights[i].pid == pid)
            return &request->sights[i];
    return NULL;
}

/* The tree lists parents first. */
static void find_part(tg_activity *survey, int index, const tg_progress *progress, bool is_trainer) {
    tg_observation *seen = &survey->observations[index];
    const tg_observation *parent = NULL;
    for (int i = 0; i < index; i++)
        if (survey->records[i].activity.process.pid == survey->records[index].activity.parent)
            parent = &survey->observations[i];
    seen->part = progress->role == TG_ROLE_LOADER_WORKER ? TG_PART_WORKER
                 : is_trainer                            ? TG_PART_TRAINER
                 : !parent                               ? TG_PART_OTHER
                 : parent->part == TG_PART_TRAINER       ? TG_PART_CHILD
                                                         : parent->part;
    seen->rank = is_trainer ? progress->rank : parent ? parent->rank : TG_NO_RANK;
    seen->phase = (tg_phase)progress->phase;
}

typedef struct {
    int64_t pid;
    bool found;
    int64_t ours; /* it wakes 200 times a second while it waits for the GIL */
} thread_search;

static bool find_running(void *context, int64_t thread) {
    thread_search *search = context;
    tg_thread_activity activity;
    search->found = thread != search->ours && tg_inspect_thread(search->pid, thread, &activity) &&
                    activity.wait == TG_WAIT_RUNNING;
    return !search->found;
}

/* On a swamped machine a busy process gets little of the CPU, but it is always ready to run. */
static bool is_busy(const record *now, const record *old, double elapsed) {
    double used = now->activity.cpu_seconds - old->activity.cpu_seconds;
    thread_search search = {now->activity.process.pid, used >= busy_share * elapsed, now->our_thread};
    if (!search.found && (used > 0 || old->was_busy))
        tg_inspect_threads(search.pid, find_running, &search);
    return search.found;
}

/* The trainer waits for one of the script's own threads, which may be uploading the model. */
static void look_at_other_threads(int64_t pid, const stack_walk *walk) {
    for (int i = 0; i < walk->other_count; i++) {
        tg_thread_activity other;
        if (!tg_inspect_thread(pid, walk->others[i], &other))
            continue;
        walk->observation->thread_awaits_child |= other.wait == TG_WAIT_CHILD || other.wait == TG_WAIT_PIPE;
        walk->observation->thread_awaits_world |= other.wait == TG_WAIT_NETWORK ||
                                                  other.wait == TG_WAIT_DISK ||
                                                  (other.wait == TG_WAIT_SLEEP && other.seconds >= 1);
    }
}

static void compare(record *now, const record *old, double elapsed, tg_observation *seen) {
    memcpy(now->states, old->states, sizeof now->states);
    now->was_busy = is_busy(now, old, elapsed);
    now->was_bulky = (double)(now->activity.io_bytes - old->activity.io_bytes) >= bulk_rate * elapsed;
    /* Twice in a row, so that a monitor's burst is not taken for work. */
    if (now->was_busy && (old->was_busy || seen->thread.wait == TG_WAIT_RUNNING))
        seen->busy = TG_BUSY_UNKNOWN;
    seen->io_advanced = now->thread_io != old->thread_io || (now->was_bulky && old->was_bulky);
}

tg_finding tg_activity_take(tg_activity *survey, const tg_activity_request *request) {
    int earlier_count = request->new_silence ? 0 : survey->count;
    memcpy(survey->earlier, survey->records, (size_t)earlier_count * sizeof(record));
    if (request->new_silence) {
        memset(survey->stacks, 0, sizeof survey->stacks);
        memset(survey->questions, 0, sizeof survey->questions);
    }
    double now = tg_clock_now(), elapsed = now - survey->time;
    survey->time = now;

    int64_t pids[TG_ACTIVITY_PROCESSES];
    int listed = tg_tree_list(request->tree, pids, TG_ACTIVITY_PROCESSES), glimpsed = 0;
    tg_progress progress;
    /* Once all the ranks are known, their launcher's idling counts for nothing. */
    bool has_trainer = request->sight_count > 0 && request->known_ranks >= request->world_size;
    for (int i = 0; i < listed && !has_trainer; i++)
        has_trainer =
            tg_channel_find_slot(request->channel, pids[i], &progress) && tg_progress_is_trainer(&progress);

    survey->count = 0;
    for (int i = 0; i < listed; i++) {
        record *process = memset(&survey->records[survey->count], 0, sizeof *process);
        tg_observation *seen = memset(&survey->observations[survey->count], 0, sizeof *seen);
        if (!tg_inspect_process(pids[i], &process->activity))
            continue;
        if (!tg_channel_find_slot(request->channel, pids[i], &progress))
            memset(&progress, 0, sizeof progress);
        tg_rank_sight *sight = find_sight(request, pids[i]);
        find_part(survey, survey->count++, &progress,
                  !has_trainer || sight || tg_progress_is_trainer(&progress));
        seen->stopped = process->activity.stopped;
        seen->traced = process->activity.traced;
        if (seen->part == TG_PART_OTHER)
            continue;
        if (!tg_inspect_thread(pids[i], progress.thread, &seen->thread))
            tg_inspect_thread(pids[i], progress.thread = 0, &seen->thread);
        process->thread_io = seen->thread.io_bytes;
        process->our_thread = progress.recorder.thread;

        const record *old = find_earlier(survey, earlier_count, process->activity.process);
        if (old)
            compare(process, old, elapsed, seen);
        else if (seen->thread.wait == TG_WAIT_RUNNING)
            seen->busy = TG_BUSY_UNKNOWN;
        if (seen->busy && request->closely && !seen->traced && glimpsed++ < GLIMPSED_PROCESSES)
            seen->busy = look_closely(process, progress.thread);

        stack_walk walk = {.observation = seen,
                           .thread = progress.thread,
                           .hash = tg_text_hash(TG_HASH_START, &pids[i], sizeof pids[i])};
        if (progress.python.version && tg_python_walk(pids[i], &progress.python, read_frame, &walk)) {
            seen->stack_advanced = old && !was_seen(survey->stacks, walk.hash);
            remember(survey->stacks, walk.hash);
            if (walk.joins)
                look_at_other_threads(pids[i], &walk);
        }
        if (sight) {
            sight->waiting = seen->awaits_ranks =
                tg_collectives_is_waiting(&progress, survey->questions[0], walk.call, seen->thread.wait,
                                          seen->busy == TG_BUSY_GPU_WAIT);
            seen->in_collective = sight->waiting && walk.call == TG_CALL_COLLECTIVE;
        }
    }
    if (!request->sight_count)
        return tg_signs_read(survey->observations, survey->count, request->phase, request->limit_given);
    /* The next survey reads the answers. */
    uint32_t question = tg_collectives_ask(request->channel->block, false);
    survey->questions[0] = survey->questions[1] ? survey->questions[1] : question;
    survey->questions[1] = question;
    return tg_signs_read_ranks(survey->observations, survey->count, request->known_ranks, request->world_size,
                               request->limit_given);
}
