/* Offers lie in the block itself, not in its events: making one never waits, and it outlives a crash. */
#include <string.h>

#include "base/text.h"
#include "channel/channel.h"

enum { EMPTY = 0, FILLING = -1 };

/* A name keeps the first place that it was given. -1 when all are taken. */
static int find_place(tg_channel_block *block, const char *name) {
    uint64_t key = tg_text_hash(TG_HASH_START, name, strlen(name)) | 1;
    for (int place = 0; place < TG_OFFERS_MAX; place++) {
        uint64_t found = block->offers[place].key;
        if (!found && atomic_compare_exchange_strong(&block->offers[place].key, &found, key))
            return place;
        if (found == key)
            return place;
    }
    return -1;
}

void tg_channel_offer(tg_channel *channel, int64_t pid, const char *name, const char *argument) {
    int place = strlen(argument) < TG_REMEDY_ARGUMENT ? find_place(channel->block, name) : -1;
    /* Of two processes that offer one name at the same instant, either will do. */
    if (place < 0 || atomic_exchange(&channel->block->offers[place].owner, FILLING) == FILLING)
        return;
    tg_offer *offer = &channel->block->offers[place].offer;
    TG_FORMAT(offer->name, "%s", name);
    TG_FORMAT(offer->argument, "%s", argument);
    channel->block->offers[place].owner = pid;
}

bool tg_channel_read_offer(const tg_channel *channel, int place, tg_offer *offer) {
    if (channel->block->offers[place].owner <= EMPTY)
        return false;
    *offer = channel->block->offers[place].offer;
    offer->name[sizeof offer->name - 1] = offer->argument[sizeof offer->argument - 1] = '\0';
    return true;
}
