#include "os/linux/maps.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

int tg_maps_open(int64_t pid, const char *name) {
    char path[64], digits[20];
    size_t first = sizeof digits;
    for (uint64_t rest = (uint64_t)pid; rest; rest /= 10)
        digits[--first] = (char)('0' + rest % 10);
    tg_text text = TG_TEXT(path);
    tg_text_add_bytes(&text, "/proc/", 6);
    tg_text_add_bytes(&text, digits + first, sizeof digits - first);
    tg_text_add_bytes(&text, "/", 1);
    tg_text_add_bytes(&text, name, strlen(name));
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Also steps over the character that ends the number. */
static uint64_t take_hex(const char **at) {
    uint64_t value = 0;
    for (; (**at >= '0' && **at <= '9') || (**at >= 'a' && **at <= 'f'); ++*at)
        value = value * 16 + (uint64_t)(**at <= '9' ? **at - '0' : **at - 'a' + 10);
    *at += **at != '\0';
    return value;
}

static const char *next_field(const char *at) {
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* "START-END r-xp OFFSET DEVICE INODE PATH". `module` is the hash of the path that `base` belongs to. */
static void parse(const char *at, tg_mapping *mapping, uint64_t *module) {
    mapping->start = take_hex(&at);
    mapping->end = take_hex(&at);
    mapping->executable = strlen(at) > 2 && at[2] == 'x';
    mapping->shared = strlen(at) > 3 && at[3] == 's';
    at = next_field(at);
    uint64_t offset = take_hex(&at);
    mapping->inode = 0;
    for (at = next_field(at); *at >= '0' && *at <= '9'; at++)
        mapping->inode = mapping->inode * 10 + (uint64_t)(*at - '0');
    mapping->path = next_field(at);
    uint64_t hash = tg_text_hash(TG_HASH_START, mapping->path, strlen(mapping->path));
    if (mapping->path[0] && hash != *module) {
        *module = hash;
        mapping->base = mapping->start - offset;
    }
}

void tg_maps_visit(int64_t pid, bool (*visit)(void *context, const tg_mapping *mapping), void *context) {
    int file = tg_maps_open(pid, "maps");
    if (file < 0)
        return;
    char chunk[1024], line[640] = "";
    size_t length = 0;
    tg_mapping mapping = {0};
    uint64_t module = 0;
    bool wanted = true;
    for (ssize_t got; wanted && (got = read(file, chunk, sizeof chunk)) > 0;) {
        for (ssize_t i = 0; wanted && i < got; i++) {
            if (chunk[i] == '\n') {
                line[length] = '\0';
                length = 0;
                parse(line, &mapping, &module);
                wanted = visit(context, &mapping);
                continue;
            }
            if (length == sizeof line - 1) { /* a long path loses its middle, to keep its name */
                memmove(line + 128, line + 256, length - 256);
                length -= 128;
            }
            line[length++] = chunk[i];
        }
    }
    close(file);
}
