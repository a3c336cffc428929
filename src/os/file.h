/* Files and folders. All our file I/O passes through here, so a test can fail or kill each operation in
 * turn. Nothing here uses libuv: the in-job library links it too. Children inherit no file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "os/path.h"

typedef intptr_t tg_file;
#define TG_NO_FILE ((tg_file)-1)

typedef enum {
    TG_OPEN_READ,
    TG_OPEN_CREATE, /* read and write, from empty */
    TG_OPEN_APPEND, /* read, and write at the end; made if missing */
    TG_OPEN_UPDATE, /* read and write what is there; made if missing */
} tg_open_mode;

typedef enum { TG_STANDARD_INPUT, TG_STANDARD_OUTPUT, TG_STANDARD_ERROR } tg_standard;

typedef enum { TG_FILE_REGULAR, TG_FILE_FOLDER, TG_FILE_OTHER } tg_file_kind;

typedef struct {
    tg_file_kind kind; /* of what a symbolic link leads to */
    bool is_link;
    uint64_t size;
    int64_t modified_ns;
    uint64_t device, inode;
    uint64_t links; /* how many names it has */
} tg_file_info;

typedef enum { TG_WRITERS_NONE, TG_WRITERS_SOME, TG_WRITERS_UNKNOWN } tg_writers;

tg_file tg_file_standard(tg_standard which);
bool tg_file_is_terminal(tg_file file);
bool tg_file_open(tg_file *file, const char *path, tg_open_mode mode, tg_error *error);
/* Leaves TG_NO_FILE behind, and accepts it. */
void tg_file_close(tg_file *file);
/* Waits for at least one byte; `*got` is 0 at the end. */
bool tg_file_read(tg_file file, void *buffer, size_t size, size_t *got, tg_error *error);
/* Short only at the end of the file. Threads may share `file`. */
bool tg_file_read_at(tg_file file, uint64_t offset, void *buffer, size_t size, size_t *got, tg_error *error);
/* Opens, reads as tg_file_read_at does, and closes. `*got` is 0 after a failure. */
bool tg_file_read_part(const char *path, uint64_t offset, void *buffer, size_t size, size_t *got,
                       tg_error *error);
/* Reads a file of at most `most` bytes, and puts a NUL after them. The caller frees the result, which is NULL
 * after a failure. */
char *tg_file_read_whole(const char *path, size_t most, size_t *size, tg_error *error);
bool tg_file_write(tg_file file, const void *bytes, size_t size, tg_error *error);
bool tg_file_write_at(tg_file file, uint64_t offset, const void *bytes, size_t size, tg_error *error);
bool tg_file_truncate(tg_file file, uint64_t size, tg_error *error);
/* Where the file system can, sets `size` bytes aside past the end, so that appends outlast a full disk. */
void tg_file_reserve(tg_file file, uint64_t size);
bool tg_file_sync(tg_file file, tg_error *error);

bool tg_file_describe(const char *path, tg_file_info *info, tg_error *error);
bool tg_file_exists(const char *path);
bool tg_file_exists_in(const char *folder, const char *name);
/* Returns the inode of an open file or pipe, or 0 where the system has none. */
uint64_t tg_file_inode(tg_file file);
bool tg_file_is_writable(const char *path);
/* Flushes a file's content, or a folder's names, to the disk. */
bool tg_file_sync_path(const char *path, tg_error *error);
/* Asks the system to start writing a file's content to the disk, so that a later flush has less to
 * wait for. */
void tg_file_start_writeback(const char *path);
/* Does any process have this regular file open for writing? Network file systems cannot tell. */
tg_writers tg_file_writers(const char *path);
/* Gives the file at `from` the second name `to`, which must be free and on the same file system. */
bool tg_file_link(const char *from, const char *to, tg_error *error);
/* Makes the symbolic link `link` lead to `target`, which may be relative to the link's folder. */
bool tg_file_redirect(const char *link, const char *target, bool is_folder, tg_error *error);
/* Replaces `to` in one step. */
bool tg_file_rename(const char *from, const char *to, tg_error *error);
/* Gives `to` the permissions of `from` and, where allowed, its owner and access list. */
bool tg_file_copy_permissions(const char *from, const char *to, tg_error *error);
/* Writes the content of `from` into `to`, sharing blocks where the file system can. */
bool tg_file_copy(const char *from, const char *to, tg_error *error);
/* Copies a part of a file to the same place in another, by sharing its blocks or by having the disk read it
 * straight from the cache. The part must be of whole pages. Returns false if the system can do neither. */
bool tg_file_copy_uncached(tg_file from, tg_file to, uint64_t offset, size_t size);
/* Removes a file, or a folder with all in it, following no link. A missing one is no error. */
bool tg_file_remove(const char *path, tg_error *error);

/* Fails with TG_ERROR_EXISTS when it is there already. */
bool tg_folder_make(const char *path, tg_error *error);
/* Makes a folder with its parents. The folder may exist already. */
bool tg_folder_ensure(const char *path, tg_error *error);
/* Removes an empty folder. Returns false if the folder is not empty, or is a link. */
bool tg_folder_remove_empty(const char *path);
/* Bytes that this user may still write on the file system that holds `path`. */
bool tg_folder_free_space(const char *path, uint64_t *bytes, tg_error *error);

/* A walk through a folder's entries, in no order. */
typedef struct {
    void *handle;           /* NULL when the folder cannot be listed, and once the listing is closed */
    const char *folder;     /* borrowed */
    const char *name;       /* of the current entry */
    char path[TG_PATH_MAX]; /* of the current entry; empty when it is too long */
} tg_listing;

tg_listing tg_listing_open(const char *folder, tg_error *error);
/* Moves to the next entry. False past the last, and for a listing that is not open. */
bool tg_listing_next(tg_listing *listing);
void tg_listing_close(tg_listing *listing);
/* For tg_listing_next: the system's next name, which may be "." or ".."; NULL past the last. */
const char *tg_listing_read(void *handle);

/* Declares the listing `entry`, and loops over it. Leave the loop with `break`: `return` would leak. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `entry` is a name that it declares */
#define TG_EACH_ENTRY(entry, folder)                                                                         \
    for (tg_listing entry = tg_listing_open(folder, NULL); entry.handle; tg_listing_close(&entry))           \
        while (tg_listing_next(&entry))
/* NOLINTEND(bugprone-macro-parentheses) */
