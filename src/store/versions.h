/* A version is what a file had before the job's first change to it after a mark. A resume from that mark puts
 * it back.
 *
 * The versions are plain files in files/versions. Any of them may be removed at any time, to make room: that
 * file then stays as the failure left it, until the repeated steps write it again. */
#pragma once

#include "disk/ledger_entry.h"

enum { TG_VERSION_NAME = 160 };

/* Keeps a version if there is room, and puts its name or else an empty text in `name`. A pinned one stays
 * until the run ends. With `in_place` the job will write into the file, so that a link would not do by
 * itself. Returns whether the version is a link. */
bool tg_version_keep(char *name, const char *own_folder, const char *path, const tg_file_info *info,
                     bool pinned, bool in_place);
/* Finds a replacement's version. Returns false if it has gone, or has been written to since. */
bool tg_version_find(char *out, const char *files, const tg_entry *replacement);
/* Removes the versions from before a time, and all but the newest few of the large ones. */
void tg_versions_prune(const char *files, int64_t before_ns);
/* Notes in the node's ledger that the supervisor is about to replace one of the job's files. */
void tg_version_note_replacement(const char *own_folder, int attempt, const char *path);
/* Notes that the supervisor has moved one of the job's files out of the job's way, to `path`. */
void tg_version_note_aside(const char *own_folder, int attempt, const char *path);
