#include "job/snapshot_team.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "formats/bytes.h"
#include "job/save.h"
#include "os/clock.h"
#include "os/owner.h"
#include "snapshot/image.h"

/* Files in TG_STORE_RANKS, each with the attempt and one number. */
#define STRIDE "stride"
#define NOTICE "notice"

static const double review_interval = 0.25;

static struct {
    int64_t pid;
    bool joined;
    int64_t step; /* at the last chance */
    bool due, insists;
    int64_t stride;
    double review_due;
    struct {
        double time;
        int64_t step;
    } first, reviewed; /* when a step was first seen, and last */
    double noticed;    /* since when a notice waits for a whole snapshot, or 0 */
    int64_t written;   /* the step of its last part on the disk since then, or 0 */
    int64_t served;    /* notices up to this step need nothing more */
    struct {
        uint32_t digest;
        uint64_t size;
    } shared; /* in this capture */
} self;

static bool has_seats(const tg_snapshot_board *board) {
    return !board->several_machines && tg_job_ranks() <= TG_SNAPSHOT_SEATS;
}

bool tg_snapshot_team_uses_disk(const tg_snapshot_board *board) {
    return board->to_disk || !has_seats(board);
}

void tg_snapshot_team_join(tg_snapshot_board *board) {
    const tg_progress *progress = tg_job_progress();
    if (self.pid != progress->process.pid) {
        memset(&self, 0, sizeof self);
        self.pid = progress->process.pid;
        self.step = progress->step - (int64_t)progress->steps;
    }
    if (!self.joined)
        board->team.seats[tg_job_rank() % TG_SNAPSHOT_SEATS].pid = self.pid;
    self.joined = true;
}

void tg_snapshot_team_leave(tg_snapshot_board *board) {
    if (self.pid != tg_job_progress()->process.pid || !self.joined)
        return;
    board->team.seats[tg_job_rank() % TG_SNAPSHOT_SEATS].pid = TG_SNAPSHOT_SEAT_LEFT;
    self.joined = self.due = false;
}

bool tg_snapshot_team_is_whole(const tg_snapshot_board *board) {
    tg_process alive;
    for (int seat = 0; seat < TG_SNAPSHOT_SEATS; seat++) {
        int64_t pid = board->team.seats[seat].pid;
        if (pid == TG_SNAPSHOT_SEAT_LEFT || (pid && !tg_process_identify(pid, &alive)))
            return false;
    }
    return true;
}

static void tell_machines(const char *name, int64_t number) {
    char path[TG_PATH_MAX], text[64];
    TG_FORMAT(text, "%d %lld\n", tg_job_attempt(), (long long)number);
    if (tg_owner_ensure_folder(tg_job_store(), NULL) &&
        tg_path_join(path, tg_job_store(), TG_STORE_RANKS, NULL) && tg_owner_ensure_folder(path, NULL) &&
        tg_path_join(path, path, name, NULL))
        tg_durable_write(path, text, strlen(text), NULL);
}

/* Returns 0 if this attempt has not told of it. */
static int64_t hear_machines(const char *name) {
    char path[TG_PATH_MAX], text[64] = "", *rest;
    size_t got;
    if (!tg_path_join(path, tg_job_store(), TG_STORE_RANKS, NULL) || !tg_path_join(path, path, name, NULL) ||
        !tg_file_read_part(path, 0, text, sizeof text - 1, &got, NULL) ||
        strtoll(text, &rest, 10) != tg_job_attempt())
        return 0;
    return strtoll(rest, NULL, 10);
}

/* The stride goes by the quicker of two averages, so that neither slow first steps nor a validation shortens
 * it. */
static void set_stride(tg_snapshot_board *board, const tg_snapshot_pace *pace, double now) {
    static const int64_t longest = INT64_C(1) << 40;
    if (self.first.time) {
        double overall = (now - self.first.time) / (double)(self.step - self.first.step);
        double lately = (now - self.reviewed.time) / (double)(self.step - self.reviewed.step);
        double step_seconds = lately < overall ? lately : overall;
        int64_t stride = 1;
        while (stride < longest &&
               !tg_snapshot_pace_is_due(pace, pace->last + (double)stride * step_seconds, false))
            stride *= 2;
        if (board->several_machines && stride != board->stride)
            tell_machines(STRIDE, stride);
        board->stride = stride;
    } else {
        self.first.time = now;
        self.first.step = self.step;
    }
    self.reviewed.time = now;
    self.reviewed.step = self.step;
}

static void review(tg_snapshot_board *board, const tg_snapshot_pace *pace, double now) {
    self.review_due = now + review_interval;
    if (!tg_job_rank() && !board->every)
        set_stride(board, pace, now);
    if (!board->several_machines)
        return;
    self.stride = hear_machines(STRIDE);
    if (!self.noticed && hear_machines(NOTICE) > self.served)
        self.noticed = now;
}

static bool is_whole_on_disk(int64_t step) {
    tg_saves saves;
    int parts = 0;
    if (!tg_saves_load(&saves, tg_job_store(), NULL))
        return false;
    for (const tg_save *save = saves.saves; save != saves.saves + saves.count; save++)
        parts += save->snapshot && save->attempt == tg_job_attempt() && save->step == step;
    tg_saves_free(&saves);
    return parts >= tg_job_ranks();
}

static void end_notice(tg_snapshot_board *board) {
    self.noticed = 0;
    self.written = 0;
    self.served = self.step;
    if (atomic_exchange(&board->noticed, 0))
        tg_snapshot_board_end_deferral(board, tg_clock_now());
}

static void follow_notice(tg_snapshot_board *board, double now) {
    if (self.noticed && !board->noticed && !board->several_machines)
        self.noticed = 0; /* another rank has seen it served */
    if (self.noticed &&
        (now - self.noticed > board->longest_deferral || (self.written && is_whole_on_disk(self.written))))
        end_notice(board);
    if (self.noticed || !board->noticed)
        return;
    self.noticed = now;
    self.written = 0;
    if (board->several_machines)
        tell_machines(NOTICE, self.step);
}

/* Only a step's first chance counts: with gradient accumulation there are several, and the ranks must
 * agree. */
bool tg_snapshot_team_due(tg_snapshot_board *board, const tg_snapshot_pace *pace, double now, bool ready) {
    int64_t before = self.step;
    if ((self.step = tg_job_get_step()) <= before)
        return self.due;
    if (now >= self.review_due)
        review(board, pace, now);
    follow_notice(board, now);
    int64_t stride = board->every ? board->every : board->several_machines ? self.stride : board->stride;
    bool on_stride = stride > 0 && self.step / stride > before / stride;
    self.due |= self.noticed || self.insists || (on_stride && (ready || board->every));
    self.insists = false;
    if (!tg_snapshot_team_uses_disk(board))
        self.due = tg_snapshot_seats_reach(&board->team, tg_job_rank(), tg_job_ranks(), self.step, self.due);
    return self.due;
}

bool tg_snapshot_team_start(bool insists, int32_t *urgent) {
    bool due = self.due && self.step == tg_job_get_step();
    self.insists |= insists && !due;
    self.due = false;
    tg_snapshot_team_share(0, 0);
    *urgent = self.noticed != 0;
    return due;
}

void tg_snapshot_team_share(uint32_t digest, uint64_t size) {
    self.shared.digest = digest;
    self.shared.size = size;
}

bool tg_snapshot_team_is_sharing(void) {
    return self.shared.size > 0;
}

bool tg_snapshot_team_read_offer(const tg_snapshot_board *board, tg_snapshot_place *place) {
    if (board->state != TG_BUFFER_OPEN)
        return false;
    memcpy(place, &board->offered, sizeof *place);
    atomic_thread_fence(memory_order_seq_cst);
    return board->state == TG_BUFFER_OPEN && memcmp(place, &board->offered, sizeof *place) == 0;
}

bool tg_snapshot_team_fits(tg_snapshot_board *board, const tg_snapshot_place *place, uint64_t size) {
    /* Whichever rank comes first asks for all. */
    uint64_t shared = self.shared.size;
    board->team.seats[tg_job_rank()].size = size - (tg_job_rank() ? 0 : tg_bytes_least(size, shared));
    /* A buffer that is made for sharing would fit only the first of the whole parts, and lose the round. */
    if ((shared || !place->shared) &&
        size <= tg_snapshot_image_part(place, tg_job_rank(), tg_job_ranks()).size)
        return true;
    size = 0;
    for (int rank = 0; rank < tg_job_ranks(); rank++)
        size = board->team.seats[rank].size > size ? board->team.seats[rank].size : size;
    if (tg_snapshot_board_move(board, TG_BUFFER_OPEN, TG_BUFFER_FILLING)) {
        bool same_offer = board->offered.id == place->id;
        board->wanted = shared + (size + (uint64_t)3 * TG_SNAPSHOT_PART_GRAIN) * (uint64_t)tg_job_ranks();
        board->wanted_shared = shared;
        board->state = same_offer ? TG_BUFFER_WANTING : TG_BUFFER_OPEN;
    }
    return false;
}

/* Whoever sees it whole first may be ended at once, and take the others' next step down with it. */
static bool await_others(int64_t step, double seconds) {
    for (double until = tg_clock_now() + seconds; !is_whole_on_disk(step); tg_clock_sleep(0.01))
        if (tg_clock_now() > until)
            return false;
    return true;
}

/* Nobody else can move the turn while all are seated, but for the supervisor when it gives its memory up. */
static bool hand_over(tg_snapshot_board *board, const tg_snapshot_tag *tag, uint64_t buffer) {
    bool whole = tg_snapshot_board_move(board, TG_BUFFER_OPEN, TG_BUFFER_FILLING);
    if (whole) {
        whole = board->offered.id == buffer;
        board->taken = *tag;
        board->taken.urgent = board->noticed != 0;
        board->state = whole ? TG_BUFFER_FULL : TG_BUFFER_OPEN;
    }
    tg_snapshot_seats_clear(&board->team);
    return whole;
}

bool tg_snapshot_team_end(tg_snapshot_board *board, const tg_snapshot_tag *tag, bool complete,
                          const tg_snapshot_mapping *mapping, double seconds) {
    bool served = false;
    self.review_due = 0; /* its cost changes the stride */
    if (complete && mapping) {
        uint64_t label = tg_text_hash(TG_HASH_START, tag->label, strlen(tag->label));
        label = tg_text_hash(label, &self.shared.digest, sizeof self.shared.digest);
        served = tg_snapshot_seats_sit(&board->team, tg_job_rank(), tg_job_ranks(), tag->step, mapping->id,
                                       label) &&
                 hand_over(board, tag, mapping->id) && tag->urgent;
    } else if (complete && tag->urgent) {
        self.written = tag->step;
        served = await_others(tag->step, review_interval + seconds);
    } else if (has_seats(board)) {
        tg_snapshot_seats_pass(&board->team, tg_job_rank(), tag->step);
    }
    if (served)
        end_notice(board);
    return served;
}
