#include "standby/standby.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "channel/channel.h"
#include "os/preload.h"
#include "os/shared_memory.h"
#include "os/startup.h"
#include "os/usage.h"
#include "standby/gate.h"

/* A run that trains for less than this has more to lose from a second set of imports than to gain. */
static const double worth_it_seconds = 10, look_seconds = 1;
/* Memory must be below the first share, with this much to spare, to start one. The second share ends it. */
static const double roomy_share = 0.75, short_share = 0.85;
static const int64_t roomy_bytes = INT64_C(2) << 30;
enum { MOST_STARTS = 3 /* in one attempt */ };

/* Hears a tree's news for us, until the tree is an attempt's. */
typedef struct {
    uv_mutex_t *mutex;
    tg_standby_block *block;
    bool is_attempts, ended;
    bool has_unused; /* the tree is an attempt's that has not stepped, and so some standbys may wait yet */
} listener;

struct tg_standby {
    const tg_context *run;
    tg_shared_memory memory;
    tg_standby_block *block;
    uv_mutex_t mutex;
    listener listeners[2]; /* the running attempt may have one; the waiting standby has the other */

    double ticked;  /* the last tick since this attempt's first step, or 0 */
    double trained; /* seconds, in all attempts */
    double due;

    tg_task task;     /* starts and ends the standby; while it runs, it has the rest to itself */
    int attempt;      /* that the standby is to be */
    char **variables; /* as the present attempt has them, but for its own number and channel */
    int *avoided_cores, avoided_count;
    int starts;
    bool lacks_memory;
    bool trains[TG_STANDBY_PLACES]; /* the place's owner does, or has started a process that does */
    bool is_direct;                 /* the first place's standby is the tree's first process */
    tg_tree *tree;
    tg_output *output;
    uint64_t output_inode;
};

static listener *listener_of(tg_standby *standby, int attempt) {
    return &standby->listeners[attempt % 2];
}

/* Ends the standbys that no Python has handed over to, and returns whether there were any. */
static bool dismiss_unused(tg_standby_block *block) {
    bool found = false;
    for (tg_standby_place *place = block->places; place < block->places + TG_STANDBY_PLACES; place++) {
        if (atomic_exchange(&place->handover, TG_HANDOVER_NONE) != TG_HANDOVER_NONE) {
            tg_handover_dismiss(place->relay);
            found = true;
        }
    }
    return found;
}

/* Once an attempt steps or its command ends, no more of its Pythons will hand over. Hold the mutex. */
static void stop_waiting(listener *self) {
    if (self->has_unused && dismiss_unused(self->block))
        self->block->went_cold = 1;
    self->has_unused = false;
}

static void on_tree(void *context, const tg_exit *first) {
    listener *self = context;
    uv_mutex_lock(self->mutex);
    self->ended = true;
    bool is_attempts = self->is_attempts;
    stop_waiting(self);
    uv_mutex_unlock(self->mutex);
    if (is_attempts)
        tg_queue_post_tree(NULL, first);
}

tg_standby *tg_standby_open(const tg_context *run) {
    bool wanted = run->layer[0] && run->history->settings.standby != TG_STANDBY_OFF;
    tg_standby *standby = wanted ? calloc(1, sizeof *standby) : NULL;
    if (!standby || !tg_shared_memory_create(&standby->memory, sizeof *standby->block, NULL)) {
        free(standby);
        return NULL;
    }
    standby->run = run;
    standby->block = standby->memory.data;
    uv_mutex_init(&standby->mutex);
    return standby;
}

static void dismiss(tg_standby *standby) {
    if (standby->tree) {
        tg_tree_kill(standby->tree);
        tg_tree_free(standby->tree);
    }
    dismiss_unused(standby->block);
    if (standby->output)
        tg_output_finish(standby->output, NULL);
    standby->tree = NULL;
    standby->output = NULL;
}

/* The struct stays, since an attempt that could not be killed may still report through it. */
void tg_standby_close(tg_standby *standby) {
    if (!standby)
        return;
    tg_task_collect(&standby->task, true);
    dismiss(standby);
}

bool tg_standby_variables(const tg_standby *standby, char ***variables) {
    return !standby || tg_words_add(variables, TG_STANDBY_VARIABLE "=%s", standby->memory.name);
}

/* Remembers how an attempt is started, and returns whether the one before was started the same way. */
static bool remember(tg_standby *standby, const tg_tree_request *request) {
    char **variables = NULL;
    size_t cores_size = (size_t)request->avoided_count * sizeof(int);
    int *cores = malloc(cores_size + 1);
    bool ok = cores != NULL;
    if (ok && cores_size)
        memcpy(cores, request->avoided_cores, cores_size);
    for (char *const *word = request->variables; ok && *word; word++)
        if (!tg_text_starts_with(*word, TG_CHANNEL_VARIABLE "=") &&
            !tg_text_starts_with(*word, "TRAINGUARD_ATTEMPT="))
            ok = tg_words_add(&variables, "%s", *word);

    bool same = ok && variables && standby->variables &&
                tg_words_count(variables) == tg_words_count(standby->variables) &&
                request->avoided_count == standby->avoided_count &&
                memcmp(cores, standby->avoided_cores, cores_size) == 0;
    for (size_t i = 0; same && variables[i]; i++)
        same = strcmp(variables[i], standby->variables[i]) == 0;
    tg_words_free(&standby->variables);
    free(standby->avoided_cores);
    if (!ok)
        tg_words_free(&variables);
    standby->variables = variables;
    standby->avoided_cores = cores;
    standby->avoided_count = request->avoided_count;
    return same;
}

/* What was imported on failing hardware, or before a driver was reset, is not to be trusted. */
static bool casts_doubt(tg_cause cause) {
    return cause == TG_CAUSE_HARDWARE_CPU || cause == TG_CAUSE_HARDWARE_RAM ||
           cause == TG_CAUSE_HARDWARE_GPU || cause == TG_CAUSE_ENVIRONMENT_DRIVER;
}

/* Returns its size, or 0 when it does not fit. */
static uint32_t write_order(tg_standby *standby, const char *channel, char *const *added) {
    size_t used = 0;
    for (const char *word = channel; word; word = *added++) {
        size_t size = strlen(word) + 1;
        if (size > sizeof standby->block->order - used)
            return 0;
        memcpy(standby->block->order + used, word, size);
        used += size;
    }
    return (uint32_t)used;
}

static bool is_ready(const tg_standby *standby) {
    const tg_standby_place *places = standby->block->places;
    bool ready = standby->tree && (!standby->is_direct || places->preloaded);
    for (int at = 0; at < TG_STANDBY_PLACES; at++)
        ready &= places[at].handover != TG_HANDOVER_IMPORTING;
    return ready;
}

tg_tree *tg_standby_take_over(tg_standby *standby, const tg_tree_request *request, tg_channel *channel,
                              tg_output **output) {
    if (!standby)
        return NULL;
    const tg_attempt *attempt = tg_history_last(standby->run->history);
    tg_task_collect(&standby->task, true);
    standby->attempt = attempt->number + 1;
    tg_cause cause = attempt->number > 1 ? attempt[-1].verdict.cause : TG_CAUSE_NONE;
    standby->lacks_memory |=
        cause == TG_CAUSE_RESOURCE_HOST_MEMORY && attempt[-1].verdict.confidence != TG_POSSIBLE;
    standby->starts = 0;
    standby->ticked = 0;
    standby->block->went_cold = 0;

    /* One that is still importing may yet give up, which would look like a failure of the job. */
    bool fits =
        remember(standby, request) && is_ready(standby) && !standby->lacks_memory && !casts_doubt(cause);
    char *const *added = request->arguments;
    for (char *const *word = standby->run->command; fits && *word; word++)
        fits = *added && strcmp(*added++, *word) == 0;
    uint32_t order_size = fits ? write_order(standby, channel->memory.name, added) : 0;
    listener *heard = listener_of(standby, attempt->number);
    uv_mutex_lock(&standby->mutex);
    fits = order_size && !heard->ended;
    heard->is_attempts = heard->has_unused = fits;
    uv_mutex_unlock(&standby->mutex);
    if (!fits) {
        dismiss(standby);
        for (int at = 0; at < TG_STANDBY_PLACES; at++) {
            standby->block->places[at].owner = 0;
            standby->block->places[at].recipe_size = 0;
        }
        return NULL;
    }
    channel->block->files.output = standby->output_inode;
    standby->block->order_size = order_size;
    tg_bell_ring(&standby->block->bell);
    tg_tree *tree = standby->tree;
    *output = standby->output;
    standby->tree = NULL;
    standby->output = NULL;
    return tree;
}

bool tg_standby_went_cold(const tg_standby *standby) {
    return standby && standby->block->went_cold;
}

static bool has_room(double share, int64_t spare_bytes) {
    static const tg_gauge_kind kinds[] = {TG_GAUGE_MEMORY, TG_GAUGE_COMMIT, TG_GAUGE_GROUP_MEMORY};
    tg_gauge gauges[TG_GAUGE_COUNT] = {0};
    tg_usage_of_machine(gauges, &(tg_oom_count){0});
    for (size_t i = 0; i < TG_COUNT(kinds); i++) {
        tg_gauge gauge = gauges[kinds[i]];
        if (gauge.limit > 0 && (tg_gauge_share(gauge) > share || gauge.limit - gauge.used < spare_bytes))
            return false;
    }
    return true;
}

/* Any other command, such as a shell script that ends in Python, would do its own work twice. */
static bool runs_python_directly(const char *program, const char *script) {
    const char *name = tg_path_name(program);
    size_t length = strlen(name);
    if (length > 4 && strcmp(name + length - 4, ".exe") == 0)
        length -= 4;
    if (tg_text_starts_with(name, "python") && 6 + strspn(name + 6, "0123456789.") >= length)
        return true;
    return strncmp(name, script, length) == 0 && (!script[length] || strcmp(script + length, ".exe") == 0);
}

/* With -I, -E or -S, Python passes our sitecustomize over, and the recipe came from a child of it. */
static bool skips_start_up(char *const *options) {
    for (; *options && **options == '-'; options++) {
        const char *letter = *options + 1 + strcspn(*options + 1, "IEScmWX");
        if (*letter && strchr("IES", *letter))
            return true;
        if (*letter == 'c' || *letter == 'm')
            break;
        if (*letter && !letter[1] && options[1])
            options++; /* the value of -W or -X */
    }
    return false;
}

static bool has_safe_imports(const tg_standby_place *place) {
    return place->recipe_size && place->first_unsafe != 1;
}

static bool can_be_direct(const tg_standby *standby) {
    char *const *command = standby->run->command;
    const tg_standby_place *first = standby->block->places;
    char script[sizeof first->script];
    TG_FORMAT(script, "%.*s", (int)sizeof script - 1, first->script);
    return has_safe_imports(first) && runs_python_directly(command[0], script) &&
           !skips_start_up(command + 1);
}

static bool wants_handover(const tg_standby *standby, int at) {
    const tg_standby_place *place = &standby->block->places[at];
    return standby->trains[at] && place->is_described && has_safe_imports(place) &&
           !(at == 0 && standby->is_direct);
}

static bool wants_gate(const tg_standby *standby) {
    bool wanted = false;
    for (int at = 0; at < TG_STANDBY_PLACES; at++)
        wanted |= wants_handover(standby, at);
    return wanted;
}

/* Only our sitecustomize keeps a standby from running the script at once. */
static bool can_start(const tg_standby *standby) {
    const tg_context *run = standby->run;
    char hook[TG_PATH_MAX];
    return standby->variables && run->history->settings.max_restarts > 0 &&
           (standby->is_direct || wants_gate(standby)) &&
           tg_path_join(hook, run->layer, "sitecustomize.py", NULL) && tg_file_exists(hook);
}

/* The library that shells preload is for the command, and not for the gate. */
static bool make_command(const tg_standby *standby, char ***arguments, char ***variables) {
    bool has_gate = wants_gate(standby);
    const char *preload = "";
    bool ok = tg_words_add(variables, TG_CHANNEL_VARIABLE "=" TG_STANDBY_CHANNEL) &&
              tg_words_add(variables, "TRAINGUARD_ATTEMPT=%d", standby->attempt);
    for (char **word = standby->variables; ok && *word; word++) {
        if (has_gate && tg_text_starts_with(*word, TG_PRELOAD_VARIABLE "="))
            preload = *word;
        else
            ok = tg_words_add(variables, "%s", *word);
    }
    const char *gate[] = {tg_startup_program(), TG_GATE_COMMAND, standby->is_direct ? "now" : "later",
                          preload};
    for (size_t at = 0; ok && has_gate && at < TG_COUNT(gate); at++)
        ok = tg_words_add(arguments, "%s", gate[at]);
    for (char *const *word = standby->run->command; ok && *word; word++)
        ok = tg_words_add(arguments, "%s", *word);
    return ok;
}

static void start(tg_standby *standby) {
    const tg_context *run = standby->run;
    int shell_code;
    listener *heard = listener_of(standby, standby->attempt);
    *heard = (listener){.mutex = &standby->mutex, .block = standby->block};
    standby->starts++;
    standby->block->order_size = 0;

    char **arguments = NULL, **variables = NULL;
    bool ok = make_command(standby, &arguments, &variables);
    for (int at = 0; at < TG_STANDBY_PLACES; at++) {
        tg_standby_place *place = &standby->block->places[at];
        place->preloaded = 0;
        place->relay = (tg_process){0};
        place->handover = wants_handover(standby, at) ? TG_HANDOVER_IMPORTING : TG_HANDOVER_NONE;
    }
    tg_tree_request request = {.arguments = arguments,
                               .variables = variables,
                               .lock = run->folder->tree_lock,
                               .avoided_cores = standby->avoided_cores,
                               .avoided_count = standby->avoided_count};
    if (ok && (standby->output = tg_output_open(&request.output, &request.errors, NULL))) {
        standby->output_inode = tg_file_inode(request.output);
        standby->tree = tg_tree_start(&request, on_tree, heard, &shell_code, NULL);
        tg_output_handed_over(standby->output);
    }
    if (!standby->tree)
        dismiss(standby);
    tg_words_free(&arguments);
    tg_words_free(&variables);
}

static void start_or_check(void *context) {
    tg_standby *standby = context;
    if (!standby->tree) {
        standby->is_direct = can_be_direct(standby);
        if (!standby->lacks_memory && standby->starts < MOST_STARTS && can_start(standby) &&
            has_room(roomy_share, roomy_bytes))
            start(standby);
        return;
    }
    uv_mutex_lock(&standby->mutex);
    bool ended = listener_of(standby, standby->attempt)->ended;
    uv_mutex_unlock(&standby->mutex);
    for (int at = 0; at < TG_STANDBY_PLACES; at++) {
        const tg_standby_place *place = &standby->block->places[at];
        ended |= place->handover && place->relay.pid && !tg_process_is_alive(place->relay);
    }
    standby->lacks_memory = !has_room(short_share, 0);
    if (ended || standby->lacks_memory)
        dismiss(standby);
}

static void find_trainers(tg_standby *standby, const tg_channel *channel) {
    enum { MOST_GENERATIONS = 16 };
    memset(standby->trains, 0, sizeof standby->trains);
    tg_progress progress;
    for (int slot = 0; slot < tg_channel_slot_count(channel); slot++) {
        bool trains = tg_channel_read_slot(channel, slot, &progress) && tg_progress_is_trainer(&progress) &&
                      tg_process_is_alive(progress.process);
        int64_t pid = trains ? progress.process.pid : 0;
        for (int up = 0; up < MOST_GENERATIONS && pid && pid != tg_process_id(); up++) {
            for (int at = 0; at < TG_STANDBY_PLACES; at++)
                standby->trains[at] |= standby->block->places[at].owner == pid;
            pid = tg_process_parent(pid);
        }
    }
}

void tg_standby_tick(tg_standby *standby, const tg_channel *channel, bool stepping, double now) {
    if (!standby || !(stepping || standby->ticked))
        return;
    uv_mutex_lock(&standby->mutex);
    stop_waiting(listener_of(standby, standby->attempt - 1));
    uv_mutex_unlock(&standby->mutex);
    standby->trained += standby->ticked ? now - standby->ticked : 0;
    standby->ticked = now;
    if (standby->trained < worth_it_seconds && standby->run->history->settings.standby != TG_STANDBY_ON)
        return;
    tg_attempt *attempt = tg_history_last(standby->run->history);
    if (tg_task_collect(&standby->task, false) && attempt->standby_ready != is_ready(standby)) {
        attempt->standby_ready = !attempt->standby_ready;
        tg_record_silently(TG_RECORD_PROGRESS);
    }
    if (standby->task.running || now < standby->due)
        return;
    standby->due = now + look_seconds;
    if (!standby->tree)
        find_trainers(standby, channel);
    tg_task_start(&standby->task, start_or_check, standby);
}
