/* How often an attempt has started each command line, by which a process is known again in the next one. */
#include "channel/channel.h"

enum { MOST_PROBES = 64 };

uint32_t tg_channel_count_start(tg_channel *channel, uint64_t command) {
    uint64_t key = command | 1;
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        size_t place = (size_t)((key / 2 + probe) % TG_CHANNEL_COMMANDS);
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&channel->block->commands[place].key, &found, key) || found == key)
            return atomic_fetch_add(&channel->block->commands[place].starts, 1) + 1;
    }
    return 0;
}

uint32_t tg_channel_starts(const tg_channel *channel, uint64_t command) {
    uint64_t key = command | 1;
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        size_t place = (size_t)((key / 2 + probe) % TG_CHANNEL_COMMANDS);
        if (channel->block->commands[place].key == key)
            return channel->block->commands[place].starts;
    }
    return 0;
}
