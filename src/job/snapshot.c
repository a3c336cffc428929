#include "job/snapshot.h"

#include <libdeflate.h>
#include <string.h>

#include "base/text.h"
#include "formats/values.h"
#include "job/probe.h"
#include "job/save.h"
#include "job/snapshot_gpu.h"
#include "job/snapshot_last.h"
#include "job/snapshot_late.h"
#include "job/snapshot_team.h"
#include "os/clock.h"
#include "os/deferred_signals.h"
#include "os/parallel.h"
#include "snapshot/file.h"
#include "snapshot/pace.h"

enum { MOST_LATE_THREADS = 4 };
static const double longest_wait = 120;
/* This share of the supervisor's work slows a job that leaves it a core. */
static const double share_felt = 0.0625;
/* One thread copies this many bytes late for each second of a step, since the optimizer takes a part of it.
 */
static const double late_speed = 3e9;

/* The process that takes snapshots keeps this from one capture to the next. */
static struct {
    int64_t pid;
    bool running;
    tg_snapshot_pace pace;
    double asked;     /* when `due` was last called */
    double rival_due; /* when to see again whether the process that takes them instead is alive */
    int64_t step;     /* of the last capture, and so are the next two */
    uint64_t saves;
    int64_t task_time;
    double unpaid; /* seconds of skipped captures */
    int tries;     /* of captures */
    bool spoils_late_copies;
} loop;

static struct {
    bool waits, paused;
    tg_snapshot_way way;
    bool is_put_off; /* if it is skipped, the next chance serves instead */
    bool is_late;    /* on the host */
    double since, seconds, setup;
    double checked_until; /* 0 unless this capture is being checked */
    tg_snapshot_tag tag;
    const tg_snapshot_source *sources;
    tg_snapshot_mapping *mapping;
    tg_snapshot_image image;
    tg_snapshot_file file;
} capture;

static tg_snapshot_board *get_board(void) {
    tg_snapshot_board *board = tg_job_channel() ? &tg_job_channel()->block->snapshots : NULL;
    return board && (board->budget > 0 || board->every > 0) ? board : NULL;
}

int tg_job_snapshot_is_on(void) {
    return get_board() != NULL;
}

static bool in_team(void) {
    return tg_job_ranks() > 1;
}

static bool uses_disk(const tg_snapshot_board *board) {
    return in_team() ? tg_snapshot_team_uses_disk(board) : board->to_disk;
}

/* A launcher ends the other ranks with SIGTERM when one has failed, and no snapshot can be whole by then. */
static bool should_live_on(bool first) {
    tg_snapshot_board *board = get_board();
    return board && (!in_team() || tg_snapshot_team_is_whole(board)) &&
           (first ? tg_snapshot_board_notify(board, tg_clock_now(), false)
                  : tg_snapshot_board_defers(board, tg_clock_now()));
}

void tg_job_snapshot_serve_trainer(int expected) {
    const tg_snapshot_board *board = get_board();
    if (board && (expected || board->taker))
        tg_deferral_start(should_live_on, true);
}

static bool oust_rival(tg_snapshot_board *board, int64_t pid, double now) {
    int64_t rival = board->taker;
    if (rival && now < loop.rival_due)
        return false;
    loop.rival_due = now + 1;
    tg_process alive;
    if ((rival && rival != pid && tg_process_identify(rival, &alive)) ||
        !atomic_compare_exchange_strong(&board->taker, &rival, pid))
        return false;
    tg_snapshot_board_move(board, TG_BUFFER_FILLING,
                           TG_BUFFER_OPEN); /* that one may have died in a capture */
    return true;
}

static bool become_taker(tg_snapshot_board *board, double now) {
    const tg_progress *progress = tg_job_progress();
    int64_t pid = progress->process.pid;
    if (loop.pid == pid && (in_team() ? loop.running : board->taker == pid))
        return true;
    if (progress->role == TG_ROLE_LOADER_WORKER || (!in_team() && !oust_rival(board, pid, now)))
        return false;
    if (in_team()) {
        board->taker = pid;
        tg_snapshot_team_join(board);
    }
    if (loop.pid != pid) {
        tg_snapshot_mappings_disown();
        memset(&loop, 0, sizeof loop);
        capture.way = TG_SNAPSHOT_SKIPPED; /* its parent may have been in the middle of one */
        loop.pid = pid;
        loop.pace = tg_snapshot_pace_start(board->budget, board->failures, now);
        loop.step = progress->step - (int64_t)progress->steps;
        loop.saves = progress->saves;
        loop.task_time = board->task_time;
    }
    loop.asked = now;
    loop.running = true;
    tg_deferral_start(should_live_on, false);
    return true;
}

/* Maps the buffer that is on offer, and returns whether a capture would find it ready. The offer is read
 * again afterwards: had the supervisor taken it back meanwhile, its name might by then be another file's. */
static bool map_offer(tg_snapshot_board *board, tg_snapshot_place *place) {
    tg_snapshot_place again;
    if (capture.way != TG_SNAPSHOT_SKIPPED || !tg_snapshot_team_read_offer(board, place))
        return false;
    const tg_snapshot_mapping *mapping = tg_snapshot_mappings_find(place);
    if (mapping || !place->size)
        return !mapping || tg_snapshot_mapping_is_ready(mapping);
    if (board->has_one_buffer)
        tg_snapshot_mappings_clear();
    mapping = tg_snapshot_mappings_add(place);
    if (!tg_snapshot_team_read_offer(board, &again) || again.id != place->id)
        tg_snapshot_mappings_remove(place);
    else if (!mapping)
        board->to_disk = 1;
    return false;
}

/* Making a buffer and mapping it would each take a turn of the loop. So where steps are long, a process's
 * first captures wait for a part of one instead. */
static double first_patience(const tg_snapshot_board *board) {
    double step = (double)board->step_time / 1e6;
    return !in_team() && loop.tries < 2 && loop.pace.cost == 0 && step >= 1 ? step / 5 : 0;
}

int tg_job_snapshot_due(void) {
    tg_snapshot_board *board = get_board();
    double now = tg_clock_now();
    if (!board || !become_taker(board, now))
        return 0;
    atomic_store_explicit(&board->step_time, (int64_t)((now - loop.asked) * 1e6), memory_order_relaxed);
    loop.asked = now;
    if (board->to_disk && capture.way != TG_SNAPSHOT_TO_MEMORY)
        tg_snapshot_mappings_clear();
    tg_snapshot_place place;
    bool ready = uses_disk(board) || map_offer(board, &place);
    if (in_team())
        return tg_snapshot_team_due(board, &loop.pace, now, ready);
    const tg_progress *progress = tg_job_progress();
    if (board->noticed || board->every)
        return board->noticed || progress->step / board->every > loop.step / board->every;
    return (ready || first_patience(board) > 0) &&
           tg_snapshot_pace_is_due(&loop.pace, now, progress->saves != loop.saves && !board->to_disk);
}

void tg_job_snapshot_stop(void) {
    tg_snapshot_board *board = get_board();
    int64_t pid = board ? tg_job_progress()->process.pid : 0;
    if (!board)
        return;
    tg_snapshot_team_leave(board);
    loop.running = false;
    if (atomic_compare_exchange_strong(&board->taker, &pid, 0) || in_team())
        tg_deferral_end();
}

int tg_job_snapshot_start(int wait) {
    tg_job_want_records();
    tg_snapshot_board *board = get_board();
    double now = tg_clock_now();
    if (!board || !become_taker(board, now))
        return 0;
    capture.tag = (tg_snapshot_tag){.step = tg_job_get_step(),
                                    .time_ns = (int64_t)(tg_clock_wall() * 1e9),
                                    .pid = loop.pid,
                                    .attempt = tg_job_attempt(),
                                    .rank = tg_job_rank(),
                                    .ranks = tg_job_ranks(),
                                    .urgent = board->noticed != 0};
    if (in_team() && !tg_snapshot_team_start(wait, &capture.tag.urgent))
        return 0;
    capture.waits = wait || capture.tag.urgent || board->every;
    capture.way = TG_SNAPSHOT_SKIPPED;
    capture.is_put_off = capture.is_late = capture.paused = false;
    capture.since = now;
    capture.seconds = capture.setup = capture.checked_until = 0;
    if (capture.tag.urgent)
        tg_snapshot_board_extend(board, now);
    return wait || capture.tag.urgent ? TG_CAPTURE_AT_ONCE
           : capture.waits            ? TG_CAPTURE_NEEDED
                                      : TG_CAPTURE_OPTIONAL;
}

void tg_job_snapshot_put_off(void) {
    capture.is_put_off = true;
}

int tg_job_snapshot_can_share(void) {
    return in_team() && !uses_disk(get_board()) && !get_board()->team.differ;
}

void tg_job_snapshot_share(uint32_t digest, uint64_t size) {
    tg_snapshot_team_share(digest, size);
}

static void pause_clock(bool paused) {
    double now = tg_clock_now();
    capture.seconds += capture.paused ? 0 : now - capture.since;
    capture.since = now;
    capture.paused = paused;
}

static bool fits(const tg_snapshot_place *place, uint64_t size) {
    return size <= place->size && place->size <= 2 * size + (64 << 20);
}

/* Unless this returns true, the buffer is not ours. */
static bool take_offer(tg_snapshot_board *board, const tg_snapshot_place *place, uint64_t size) {
    if (!tg_snapshot_board_move(board, TG_BUFFER_OPEN, TG_BUFFER_FILLING))
        return false;
    if (board->offered.id != place->id) {
        board->state = TG_BUFFER_OPEN;
        return false;
    }
    if (fits(place, size))
        return true;
    tg_snapshot_mappings_remove(place);
    board->wanted = size;
    board->state = TG_BUFFER_WANTING;
    return false;
}

static bool find_buffer(tg_snapshot_board *board, uint64_t size) {
    tg_snapshot_place place;
    for (double since = tg_clock_now(); !uses_disk(board);) {
        if (map_offer(board, &place) &&
            (in_team() ? tg_snapshot_team_fits(board, &place, size) : take_offer(board, &place, size))) {
            capture.mapping = tg_snapshot_mappings_find(&place);
            return true;
        }
        /* A handler that the job has in Python cannot run until we return. */
        double waited = tg_clock_now() - since;
        if (waited >= (capture.waits ? longest_wait : first_patience(board)) ||
            (board->noticed && waited > board->longest_deferral))
            break;
        tg_job_beat();
        pause_clock(true);
        tg_clock_sleep(0.001);
        pause_clock(false);
    }
    return false;
}

static bool complain(const tg_error *error) {
    return tg_job_warn("could not write a snapshot out: %s", error->text);
}

int tg_job_snapshot_begin(const char *label, const void *pickle, uint64_t pickle_size,
                          const tg_snapshot_source *sources, uint32_t count) {
    tg_snapshot_board *board = get_board();
    uint64_t size = tg_snapshot_image_size(sources, count, pickle_size);
    tg_error error;
    TG_FORMAT(capture.tag.label, "%s", label);
    capture.sources = sources;
    capture.is_put_off = true;
    if (find_buffer(board, size)) {
        tg_snapshot_last_overwrite(capture.mapping);
        capture.image = tg_snapshot_image_begin(capture.mapping->part, sources, count, pickle, pickle_size);
        capture.way = TG_SNAPSHOT_TO_MEMORY;
    } else if (uses_disk(board) && !tg_snapshot_team_is_sharing()) {
        tg_snapshot_mappings_clear();
        loop.pace.least_interval = tg_snapshot_disk_interval(0);
        loop.pace.sparing_interval = tg_snapshot_disk_interval(size * (uint64_t)tg_job_ranks());
        capture.way = TG_SNAPSHOT_TO_DISK;
        tg_job_save_enter();
        capture.file = (tg_snapshot_file){.zip.file = TG_NO_FILE};
        if (!tg_job_room_allows(size * (uint64_t)tg_job_ranks(), TG_HOLDING_SNAPSHOTS))
            return TG_SNAPSHOT_SKIPPED;
        if (!tg_snapshot_file_begin(&capture.file, tg_job_store(), 0, &capture.tag, pickle,
                                    (size_t)pickle_size, &error) &&
            !complain(&error))
            return TG_SNAPSHOT_SKIPPED;
    }
    return (int)capture.way;
}

int tg_job_snapshot_can_use_gpu(void) {
    return tg_snapshot_gpu_load();
}

void tg_job_snapshot_follow_stream(int gpu, void *stream) {
    tg_snapshot_gpu_follow(gpu, stream);
}

static void hand_over(bool complete) {
    if (in_team())
        return;
    get_board()->taken = capture.tag;
    get_board()->state = complete ? TG_BUFFER_FULL : TG_BUFFER_OPEN;
}

static bool copy_late(int busy_threads) {
    int free_cores = tg_parallel_cores() / tg_job_ranks() - busy_threads;
    int threads = free_cores < MOST_LATE_THREADS ? free_cores : MOST_LATE_THREADS;
    double most_bytes = late_speed * threads * (double)get_board()->step_time / 1e6;
    return busy_threads && threads > 0 && !capture.waits && !loop.spoils_late_copies &&
           !tg_snapshot_gpu_is_in_use() &&
           tg_snapshot_late_begin(&capture.image, capture.sources, (uint64_t)most_bytes, threads, hand_over);
}

int tg_job_snapshot_copy(int busy_threads) {
    pause_clock(true);
    bool ok = tg_snapshot_gpu_drain(capture.sources, capture.image.header.count);
    pause_clock(false);
    if (!ok)
        return false;
    tg_job_beat();
    if (!get_board()->spares_memory)
        tg_snapshot_gpu_pin(capture.mapping);
    tg_job_beat();
    capture.setup += tg_clock_now() - capture.since;
    if ((capture.is_late = copy_late(busy_threads)))
        return true;
    /* The host's lane may have managed memory, as in bitsandbytes' paged optimizers. On Windows and under
     * WSL2 the host may read that only while the GPU is idle. */
    tg_snapshot_image_fill(&capture.image, capture.sources, tg_parallel_cores());
    return tg_snapshot_gpu_enqueue(&capture.image, capture.sources) && tg_snapshot_gpu_await_early();
}

int tg_job_snapshot_needs_check(void) {
    if (capture.mapping->is_checked || !tg_snapshot_gpu_is_in_use())
        return false;
    capture.checked_until = tg_clock_now();
    return true;
}

void tg_job_snapshot_check(uint32_t index, uint64_t offset, const void *bytes, uint64_t size) {
    uint8_t *ours = (uint8_t *)tg_job_snapshot_storage(index) + offset;
    if ((capture.sources[index].lane - TG_LANE_GPU) % 2)
        tg_snapshot_gpu_await_all();
    if (memcmp(ours, bytes, (size_t)size) != 0) {
        tg_snapshot_gpu_distrust();
        tg_snapshot_gpu_await_all(); /* or a copy that is still under way could overwrite this one */
        memcpy(ours, bytes, (size_t)size);
    }
    tg_job_beat();
    double now = tg_clock_now();
    capture.setup += now - capture.checked_until;
    capture.checked_until = now;
}

int tg_job_snapshot_is_copying(void) {
    return tg_snapshot_late_is_copying() || tg_snapshot_gpu_is_copying();
}

void *tg_job_snapshot_storage(uint32_t index) {
    return capture.image.bytes + capture.image.storages[index].offset;
}

void tg_job_snapshot_leave(void) {
    pause_clock(true);
}

int tg_job_snapshot_write(const void *bytes, uint64_t size) {
    tg_error error;
    tg_job_beat();
    if (tg_values_scan((tg_element)capture.sources[capture.file.storages].element, bytes, (size_t)size) &
        TG_VALUES_NAN)
        capture.file.save.weights = TG_WEIGHTS_NAN;
    return (tg_snapshot_file_begin_storage(&capture.file, size, libdeflate_crc32(0, bytes, (size_t)size),
                                           &error) &&
            tg_file_write(capture.file.zip.file, bytes, (size_t)size, &error)) ||
           complain(&error);
}

static void charge(tg_snapshot_board *board, int busy_threads) {
    double felt = busy_threads >= tg_parallel_cores() ? 1 : share_felt;
    int64_t task_time = board->task_time;
    double checking = capture.way == TG_SNAPSHOT_TO_MEMORY ? (double)board->check_time / 1e6 : 0;
    loop.pace.steps_per_second = (double)(capture.tag.step - loop.step) / (tg_clock_now() - loop.pace.last);
    tg_snapshot_pace_charge(&loop.pace, tg_clock_now(), capture.seconds - capture.setup + felt * checking,
                            loop.unpaid + capture.setup + felt * (double)(task_time - loop.task_time) / 1e6);
    loop.unpaid = 0;
    loop.task_time = task_time;
    loop.step = capture.tag.step;
    loop.saves = tg_job_progress()->saves;
}

int tg_job_snapshot_end(int complete, int busy_threads) {
    tg_snapshot_board *board = get_board();
    tg_error error;
    if (!board || loop.pid != tg_job_progress()->process.pid)
        return 0; /* a fork, in the middle of its parent's capture */
    pause_clock(false);
    if (capture.way == TG_SNAPSHOT_TO_MEMORY) {
        complete = tg_snapshot_gpu_finish() && complete;
        capture.mapping->is_checked |= complete && capture.checked_until > 0;
        if (!capture.is_late) {
            hand_over(complete);
        } else if (!tg_snapshot_late_finish()) {
            loop.spoils_late_copies = true;
            capture.way = TG_SNAPSHOT_SKIPPED;
            complete = false;
        }
    } else if (capture.way == TG_SNAPSHOT_TO_DISK) {
        complete = complete && (tg_snapshot_file_commit(&capture.file, &error) || complain(&error));
        tg_snapshot_file_close(&capture.file, complete);
        tg_job_save_leave();
    }
    pause_clock(true);
    loop.tries++;
    /* A capture that failed counts as one, so that a state which cannot be pickled costs no more than
     * another. */
    if (capture.way == TG_SNAPSHOT_SKIPPED && capture.is_put_off && !capture.waits)
        loop.unpaid += capture.seconds;
    else
        charge(board, busy_threads);
    const tg_snapshot_mapping *filled = capture.way == TG_SNAPSHOT_TO_MEMORY ? capture.mapping : NULL;
    if (complete && capture.way != TG_SNAPSHOT_SKIPPED)
        tg_snapshot_last_note(&capture.tag, filled);
    capture.way = TG_SNAPSHOT_SKIPPED;
    if (in_team()) {
        if (tg_snapshot_team_end(board, &capture.tag, complete, filled, capture.seconds))
            tg_deferral_end();
    } else if (capture.tag.urgent) {
        board->noticed = 0;
        tg_snapshot_board_end_deferral(board, tg_clock_now());
        tg_deferral_end();
    }
    tg_deferral_start(should_live_on, false);
    return complete;
}
