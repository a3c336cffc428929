#include "standby/gate.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "channel/channel.h"
#include "channel/standby.h"
#include "os/shared_memory.h"

static void start_standbys(tg_standby_block *block) {
    char attempt[64];
    const char *number = getenv("TRAINGUARD_ATTEMPT");
    TG_FORMAT(attempt, "TRAINGUARD_ATTEMPT=%s", number ? number : "");
    for (tg_standby_place *place = block->places; place < block->places + TG_STANDBY_PLACES; place++) {
        if (place->handover == TG_HANDOVER_IMPORTING && tg_start_orphan()) {
            tg_process_identify(tg_process_id(), &place->relay);
            tg_start_repeat(&place->start,
                            (char *[]){TG_CHANNEL_VARIABLE "=" TG_STANDBY_CHANNEL, attempt, NULL});
            place->first_unsafe = 1; /* any further standby for this place would fail too */
            _Exit(1);
        }
    }
}

int tg_gate_serve(char **arguments) {
    static char **command, **variables;
    tg_shared_memory memory;
    const char *name = getenv(TG_STANDBY_VARIABLE);
    if (!name || !tg_shared_memory_open(&memory, name, sizeof(tg_standby_block), NULL))
        return 126;
    tg_standby_block *block = memory.data;
    start_standbys(block);

    bool ok = !*arguments[1] || tg_words_add(&variables, "%s", arguments[1]);
    for (char **word = arguments + 2; ok && *word; word++)
        ok = tg_words_add(&command, "%s", *word);
    if (strcmp(arguments[0], "later") == 0) {
        while (!tg_standby_await_order(block))
            continue;
        ok = ok && tg_words_add(&variables, TG_CHANNEL_VARIABLE "=%s", block->order);
        const char *word;
        for (int index = 1; ok && (word = tg_standby_word(block->order, block->order_size, index)); index++)
            ok = tg_words_add(&command, "%s", word);
    }
    return ok ? tg_start_command(command, variables ? variables : (char *[]){NULL}) : 126;
}
