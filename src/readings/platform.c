#include "readings/platform.h"

#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "host/history.h"

static void keep(char *field, size_t size, const char *raw) {
    tg_text text = tg_text_over(field, size);
    tg_text_add_clean(&text, raw, strlen(raw));
}

/* The user's name is taken from the variables, since a directory service can keep us waiting. */
static void describe_machine(tg_platform *platform) {
    static const char *const user_variables[] = {"LOGNAME", "USER", "USERNAME"};
    char raw[TG_PATH_MAX];
    size_t size = sizeof raw;
    TG_FORMAT(platform->release, TG_VERSION);
    TG_FORMAT(platform->cpu, "%s", tg_host_identify()->processor);
    TG_FORMAT(platform->host, "%s", tg_host_identify()->name);
    platform->memory = (int64_t)uv_get_total_memory();
    if (uv_os_homedir(raw, &size) == 0)
        keep(platform->home, sizeof platform->home, raw);
    for (size_t i = 0; i < TG_COUNT(user_variables); i++)
        if (uv_os_getenv(user_variables[i], raw, &(size_t){sizeof raw}) == 0)
            keep(platform->user, sizeof platform->user, raw);
    uv_utsname_t system;
    if (uv_os_uname(&system) == 0 &&
        TG_FORMAT(raw, "%s %s, %s (%s)", system.sysname, system.release, system.machine, system.version))
        keep(platform->system, sizeof platform->system, raw);
}

void tg_platform_tick(const tg_context *run, const tg_channel *channel) {
    tg_attempt *attempt = tg_history_last(run->history);
    tg_platform *platform = &attempt->platform;
    if (!platform->release[0]) {
        /* A standby did its imports before it had a channel to tell of them. */
        if (attempt->warm && attempt->number > 1)
            *platform = attempt[-1].platform;
        describe_machine(platform);
        tg_record_silently(TG_RECORD_PLATFORM);
    }
    tg_progress first;
    if (!platform->software[0] && tg_channel_read_slot(channel, 0, &first) && first.python.version) {
        unsigned version = first.python.version;
        TG_FORMAT(platform->software, "Python %u.%u.%u", version >> 24, version >> 16 & 0xff,
                  version >> 8 & 0xff);
        tg_record_silently(TG_RECORD_PLATFORM);
    }
}

void tg_platform_take_gpus(const tg_context *run, const tg_gpu_sample *gpus) {
    tg_platform *platform = &tg_history_last(run->history)->platform;
    if (platform->gpus[0] || !gpus->count)
        return;
    tg_text text = TG_TEXT_OF(sizeof platform->gpus);
    for (int i = 0, same; i < gpus->count; i += same) {
        const tg_gpu *gpu = &gpus->devices[i];
        for (same = 1; i + same < gpus->count && strcmp(gpu[same].name, gpu->name) == 0;)
            same++;
        tg_text_add(&text, "%s%d x %s", i ? ", " : "", same, gpu->name);
        if (gpu->memory.limit)
            tg_text_add(&text, " (%s)", tg_text_size((uint64_t)gpu->memory.limit).text);
    }
    keep(platform->gpus, sizeof platform->gpus, text.data);
    keep(platform->driver, sizeof platform->driver, gpus->driver);
    tg_record_silently(TG_RECORD_PLATFORM);
}

void tg_platform_take_software(const tg_context *run, const char *software) {
    tg_platform *platform = &tg_history_last(run->history)->platform;
    if (strlen(software) <= strlen(platform->software) || strlen(software) >= sizeof platform->software)
        return;
    TG_FORMAT(platform->software, "%s", software);
    tg_record_silently(TG_RECORD_PLATFORM);
}
