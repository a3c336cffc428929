#include "os/attribute.h"

#include <errno.h>
#include <sys/xattr.h>

#include "base/text.h"

bool tg_attribute_write(const char *path, const char *name, const void *bytes, size_t size) {
    char key[256];
    return TG_FORMAT(key, "user.%s", name) && setxattr(path, key, bytes, size, 0) == 0;
}

bool tg_attribute_read(const char *path, const char *name, void *bytes, size_t size) {
    char key[256];
    return TG_FORMAT(key, "user.%s", name) && getxattr(path, key, bytes, size) == (ssize_t)size;
}

bool tg_attribute_is_supported(const char *path) {
    return getxattr(path, "user.trainguard", NULL, 0) >= 0 || errno == ENODATA;
}
