#include "job/standby.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "channel/standby.h"

static tg_shared_memory memory;
static tg_standby_block *block;

int tg_job_standby_open(const char *name) {
    if (tg_shared_memory_open(&memory, name, sizeof *block, NULL))
        block = memory.data;
    return block != NULL;
}

void tg_job_standby_begin_recipe(const char *script) {
    block->recipe_size = 0;
    TG_FORMAT(block->script, "%s", script);
}

int tg_job_standby_has_stepped(void) {
    const tg_progress *progress = tg_job_progress();
    return progress && progress->steps > 0;
}

int tg_job_standby_record(const char *line) {
    size_t used = block->recipe_size, length = strlen(line);
    if (used + length >= sizeof block->recipe)
        return 0;
    memcpy(block->recipe + used, line, length + 1);
    block->recipe_size = (uint32_t)(used + length);
    return 1;
}

const char *tg_job_standby_recipe(void) {
    char *line = block->recipe, *end = line + block->recipe_size;
    for (int number = 1; line < end && number != block->first_unsafe; number++)
        line += strcspn(line, "\n") + 1;
    static char *safe_part;
    free(safe_part);
    size_t size = (size_t)(line - block->recipe);
    return (safe_part = calloc(1, size + 1)) ? memcpy(safe_part, block->recipe, size) : "";
}

void tg_job_standby_refuse(int line, int went_cold) {
    if (line)
        block->first_unsafe = line;
    block->went_cold = went_cold;
}

int tg_job_standby_await(int preloaded) {
    uint32_t rings = block->bell;
    block->preloaded = preloaded;
    if (!block->order_size)
        tg_bell_wait(&block->bell, rings, 0.5);
    return block->order_size != 0;
}

const char *tg_job_standby_order(int index) {
    const char *word = block->order, *end = word + block->order_size;
    for (; word < end && index > 0; index--)
        word += strlen(word) + 1;
    return word < end ? word : NULL;
}
