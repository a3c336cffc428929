#include "channel/channel.h"

#include <string.h>

#include "base/text.h"
#include "os/clock.h"

#define TG_EVENT_FILLING UINT64_MAX

enum { SLOT_FREE, SLOT_FILLING, SLOT_LIVE };

static const char magic[8] = "tgchannl";
static const double poll_seconds = 0.002;
enum { POLLS_FOR_ROOM = 1000, POLLS_FOR_ANSWER = 5000, POLLS_FOR_DUMP = 12500 };

bool tg_channel_create(tg_channel *channel, const char *run_folder, int attempt,
                       const tg_resume_point *resume, tg_error *error) {
    if (!tg_shared_memory_create(&channel->memory, sizeof(tg_channel_block), error))
        return false;
    tg_channel_block *block = channel->block = channel->memory.data;
    memcpy(block->magic, magic, sizeof magic);
    block->version = TG_CHANNEL_VERSION;
    block->attempt = attempt;
    block->supervisor = tg_process_id();
    TG_FORMAT(block->run_folder, "%s", run_folder);
    if (resume)
        block->resume = *resume;
    block->step = resume && resume->exists && resume->step > 0 ? resume->step : 0;
    return true;
}

void tg_channel_close(tg_channel *channel) {
    tg_shared_memory_close(&channel->memory);
    channel->block = NULL;
}

int tg_channel_slot_count(const tg_channel *channel) {
    uint32_t used = channel->block->slots_used;
    return used < TG_CHANNEL_SLOTS ? (int)used : TG_CHANNEL_SLOTS;
}

static int32_t bounded_phase(int32_t phase) {
    return phase >= 0 && phase < TG_PHASE_COUNT ? phase : TG_PHASE_START;
}

bool tg_channel_read_slot(const tg_channel *channel, int slot, tg_progress *progress) {
    if (channel->block->slots[slot].state != SLOT_LIVE)
        return false;
    /* Each field is one aligned word, so the copy holds an old or a new value of it, never a mixture. */
    *progress = channel->block->slots[slot].progress;
    progress->phase = bounded_phase(progress->phase);
    return true;
}

bool tg_channel_find_slot(const tg_channel *channel, int64_t pid, tg_progress *progress) {
    for (int slot = tg_channel_slot_count(channel); slot-- > 0;)
        if (tg_channel_read_slot(channel, slot, progress) && progress->process.pid == pid)
            return true;
    return false;
}

void tg_channel_free_slot(tg_channel *channel, int slot) {
    channel->block->slots[slot].state = SLOT_FREE;
}

static void copy_clean(char *to, const char *from, size_t size) {
    const char *end = memchr(from, '\0', size);
    tg_text text = tg_text_over(to, size);
    tg_text_add_clean(&text, from, end ? (size_t)(end - from) : size);
}

int tg_channel_receive(const tg_channel *channel, tg_event *event) {
    int oldest = -1;
    uint64_t lowest = TG_EVENT_FILLING;
    for (int box = 0; box < TG_CHANNEL_EVENTS; box++) {
        uint64_t order = channel->block->boxes[box].order;
        if (order && order < lowest) {
            lowest = order;
            oldest = box;
        }
    }
    if (oldest < 0)
        return -1;
    const tg_event *sent = &channel->block->events[oldest];
    memcpy(event, sent, offsetof(tg_event, title));
    event->phase = bounded_phase(event->phase);
    copy_clean(event->fault.module, sent->fault.module, sizeof event->fault.module);
    copy_clean(event->title, sent->title, sizeof event->title);
    copy_clean(event->place, sent->place, sizeof event->place);
    copy_clean(event->text, sent->text, sizeof event->text);
    return oldest;
}

void tg_channel_acknowledge(tg_channel *channel, int box) {
    channel->block->boxes[box].order = 0;
}

bool tg_channel_open(tg_channel *channel, const char *name, tg_error *error) {
    if (!tg_shared_memory_open(&channel->memory, name, sizeof(tg_channel_block), error))
        return false;
    channel->block = channel->memory.data;
    if (memcmp(channel->block->magic, magic, sizeof magic) == 0 &&
        channel->block->version == TG_CHANNEL_VERSION)
        return true;
    tg_channel_close(channel);
    return tg_fail(error, TG_ERROR_OTHER, "the supervisor is of another trainguard release");
}

tg_progress *tg_channel_claim_slot(tg_channel *channel, const tg_progress *initial) {
    tg_channel_block *block = channel->block;
    for (uint32_t slot = 0; slot < TG_CHANNEL_SLOTS; slot++) {
        uint32_t expected = SLOT_FREE;
        if (!atomic_compare_exchange_strong(&block->slots[slot].state, &expected, SLOT_FILLING))
            continue;
        block->slots[slot].progress = *initial;
        block->slots[slot].state = SLOT_LIVE;
        uint32_t used = block->slots_used;
        while (used <= slot && !atomic_compare_exchange_weak(&block->slots_used, &used, slot + 1))
            continue;
        return &block->slots[slot].progress;
    }
    return NULL;
}

tg_event *tg_channel_begin_event(tg_channel *channel) {
    for (int poll = 0; poll < POLLS_FOR_ROOM && !channel->block->is_closed; poll++) {
        for (int box = 0; box < TG_CHANNEL_EVENTS; box++) {
            uint64_t expected = 0;
            if (!atomic_compare_exchange_strong(&channel->block->boxes[box].order, &expected,
                                                TG_EVENT_FILLING))
                continue;
            tg_event *event = &channel->block->events[box];
            memset(event, 0, offsetof(tg_event, text) + 1);
            return event;
        }
        tg_clock_sleep(poll_seconds);
    }
    return NULL;
}

void tg_channel_send(tg_channel *channel, tg_event *event, bool wait) {
    _Atomic uint64_t *box = &channel->block->boxes[event - channel->block->events].order;
    uint64_t order = ++channel->block->events_sent;
    int polls = event->kind == TG_EVENT_FAULT ? POLLS_FOR_DUMP : POLLS_FOR_ANSWER;
    *box = order;
    if (wait)
        tg_bell_ring(&channel->block->bell);
    for (int poll = 0; wait && poll < polls && *box == order; poll++)
        tg_clock_sleep(poll_seconds);
}

bool tg_channel_is_resuming(const tg_channel *channel) {
    return channel->block->resume.exists && channel->block->step <= channel->block->resume.step;
}
