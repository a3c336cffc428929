#include "os/linux/procfs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

bool tg_procfs_read(char *buffer, size_t size, const char *format, ...) {
    tg_text text = TG_TEXT_OF(512);
    TG_TEXT_ADD_ARGUMENTS(&text, format);

    buffer[0] = '\0';
    int file = open(text.data, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, buffer, size - 1);
    close(file);
    buffer[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool tg_procfs_read_status(int64_t pid, int64_t thread, tg_procfs_status *status) {
    char line[1024];
    if (!(thread ? tg_procfs_read(line, sizeof line, "/proc/%lld/task/%lld/stat", (long long)pid,
                                  (long long)thread)
                 : tg_procfs_read(line, sizeof line, "/proc/%lld/stat", (long long)pid)))
        return false;
    /* The name may hold spaces and brackets; the fields start after the last bracket. See proc(5). */
    char *name = strchr(line, '('), *at = strrchr(line, ')');
    if (!name || !at || strlen(at) < 3)
        return false;
    TG_FORMAT(status->name, "%.*s", (int)(at - name - 1), name + 1);
    status->state = at[2];
    at += 3;
    uint64_t field[53] = {0};
    for (size_t i = 4; i < (status->state == 'Z' ? TG_COUNT(field) : 40); i++)
        field[i] = strtoull(at, &at, 10);
    bool is_relay = tg_text_starts_with(status->name, TG_RELAY_NAME);
    int64_t proxy = is_relay ? strtoll(status->name + strlen(TG_RELAY_NAME), NULL, 10) : 0;
    status->parent = proxy > 0 && kill((pid_t)proxy, 0) == 0 ? proxy : (int64_t)field[4];
    status->cpu_ticks = field[14] + field[15] + field[16] + field[17];
    status->is_bare_fork = field[9] & 0x40; /* PF_FORKNOEXEC */
    status->threads = (int)field[20];
    status->start = field[22];
    status->core = (int)field[39];
    status->wait_status = (int)field[52];
    return true;
}

uint64_t tg_procfs_field(const char *text, const char *label, int base) {
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, base) : 0;
}
