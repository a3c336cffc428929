#include "doctor/system.h"

#include <string.h>

#include "base/text.h"
#include "os/usage.h"

static const int64_t megabyte = 1000000;

tg_system_state tg_system_read(const char *folder) {
    tg_system_state state = {.settings = tg_health_settings(), .driver = tg_health_driver_versions()};
    tg_usage_of_machine(state.gauges, &(tg_oom_count){0});
    tg_usage_of_disk(folder ? folder : ".", &state.gauges[TG_GAUGE_DISK]);
    state.has_nvidia_card =
        state.settings.display_timeout != TG_NO_SUCH_SETTING && tg_health_has_nvidia_card();
    return state;
}

static const struct {
    tg_gauge_kind gauge;
    const char *name, *place, *advice;
    int64_t little, next_to_none; /* in megabytes */
} rooms[] = {
    {TG_GAUGE_DISK, "disk", "on this disk", "Free some space, or checkpoints cannot be saved", 5000, 100},
    {TG_GAUGE_SHARED_MEMORY, "shared-memory", "in /dev/shm",
     "Loader workers pass batches through it. Clear it, or give a container more: `docker run --shm-size=8g`",
     1000, 16},
    {TG_GAUGE_COMMIT, "commit", "below the commit limit",
     "Close other programs, or enlarge the page file or swap", 4000, 500},
};

static void judge_rooms(const tg_exam *exam, const tg_gauge *gauges) {
    for (size_t i = 0; i < TG_COUNT(rooms); i++) {
        tg_gauge gauge = gauges[rooms[i].gauge];
        if (gauge.limit <= 0)
            continue;
        int64_t left = gauge.limit > gauge.used ? gauge.limit - gauge.used : 0;
        bool tight = left < megabyte * (exam->quiet ? rooms[i].next_to_none : rooms[i].little);
        tg_check check = tg_check_about(TG_PART_INSTALL, rooms[i].name, "");
        tg_check_conclude(&check, tight ? TG_CHECK_WARNING : TG_CHECK_PASSED, "%s%s is free %s",
                          tight ? "only " : "", tg_text_size((uint64_t)left).text, rooms[i].place);
        if (tight)
            tg_check_advise(&check, "%s", rooms[i].advice);
        tg_exam_add(exam, &check);
    }
}

/* 1,024 is the usual limit, and is enough unless the job keeps its workers' tensors. */
static void judge_files(const tg_exam *exam, const tg_system_settings *settings) {
    if (settings->open_files == TG_NO_SUCH_SETTING)
        return;
    bool few = settings->open_files < (exam->quiet ? 256 : 1024);
    tg_check check = tg_check_about(TG_PART_INSTALL, "descriptors", "");
    tg_check_conclude(&check, few ? TG_CHECK_WARNING : TG_CHECK_PASSED, "a process may open %s%s files",
                      few ? "only " : "", tg_text_count(settings->open_files).text);
    if (few)
        tg_check_advise(&check,
                        settings->most_open_files == settings->open_files
                            ? "Have the hard limit raised, in limits.conf or with `docker run --ulimit`"
                            : "Raise the limit: `ulimit -n hard`");
    tg_exam_add(exam, &check);
}

static void judge_page_file(const tg_exam *exam, int64_t bytes) {
    if (bytes == TG_NO_SUCH_SETTING || exam->quiet)
        return;
    tg_check check = tg_check_about(TG_PART_INSTALL, "page-file", "");
    if (bytes >= 100 * megabyte) {
        tg_check_conclude(&check, TG_CHECK_PASSED, "the page file has %s",
                          tg_text_size((uint64_t)bytes).text);
    } else {
        tg_check_conclude(&check, TG_CHECK_WARNING, "there is no page file to speak of");
        tg_check_advise(&check,
                        "Let Windows manage its size: each loader worker commits far more than it uses");
    }
    tg_exam_add(exam, &check);
}

static void judge_display_timeout(const tg_exam *exam, int64_t seconds) {
    tg_check check = tg_check_about(TG_PART_INSTALL, "display-timeout", "");
    if (seconds == 0) {
        tg_check_conclude(&check, TG_CHECK_NOTE,
                          "it is turned off, so a kernel that hangs can freeze the screen");
    } else {
        tg_check_conclude(&check, TG_CHECK_NOTE, "Windows resets a GPU that does not answer for %lld s",
                          (long long)seconds);
        if (seconds <= 2)
            tg_check_advise(&check,
                            "Only if jobs end in a launch timeout: raise TdrDelay in the registry, under "
                            "HKLM\\SYSTEM\\CurrentControlSet\\Control\\GraphicsDrivers");
    }
    tg_exam_add(exam, &check);
}

static void judge_driver(const tg_exam *exam, const tg_driver_versions *driver) {
    if (!driver->running[0] || !driver->installed[0] || strcmp(driver->running, driver->installed) == 0)
        return;
    tg_check check = tg_check_about(TG_PART_INSTALL, "driver-update", "");
    tg_check_conclude(&check, TG_CHECK_WARNING,
                      "NVIDIA's driver %s is running, but the libraries of %s are installed", driver->running,
                      driver->installed);
    tg_check_advise(&check, "Reboot: until then CUDA may not start, and a job may fall back to the CPU");
    tg_exam_add(exam, &check);
}

void tg_system_judge(const tg_exam *exam, const tg_system_state *state) {
    judge_rooms(exam, state->gauges);
    judge_files(exam, &state->settings);
    judge_page_file(exam, state->settings.page_file_bytes);
    if (state->has_nvidia_card)
        judge_display_timeout(exam, state->settings.display_timeout);
    judge_driver(exam, &state->driver);
}
