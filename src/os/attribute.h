/* A small named value that belongs to a file, but is no part of its bytes or of its folder: an extended
 * attribute, or an NTFS alternate stream. Many file systems have neither, so a failure is ordinary. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Leaves the file's time of modification as it is. */
bool tg_attribute_write(const char *path, const char *name, const void *bytes, size_t size);
/* False unless the value is there and has exactly `size` bytes. */
bool tg_attribute_read(const char *path, const char *name, void *bytes, size_t size);
/* Whether the file system that holds `path` has attributes at all. */
bool tg_attribute_is_supported(const char *path);
