/* The channel's ring of losses. */
#include <string.h>

#include "channel/channel.h"

void tg_channel_send_loss(tg_channel *channel, float loss) {
    uint32_t bits;
    memcpy(&bits, &loss, sizeof bits);
    channel->block->losses[channel->block->losses_sent++ % TG_CHANNEL_LOSSES] = UINT64_C(1) << 32 | bits;
}

int tg_channel_take_losses(const tg_channel *channel, float losses[TG_CHANNEL_LOSSES]) {
    int count = 0;
    for (int i = 0; i < TG_CHANNEL_LOSSES; i++)
        if (channel->block->losses[i]) {
            uint32_t bits = (uint32_t)atomic_exchange(&channel->block->losses[i], 0);
            memcpy(&losses[count++], &bits, sizeof bits);
        }
    return count;
}
