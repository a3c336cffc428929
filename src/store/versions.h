/* What a file had before the job's first change to it after a mark. A resume from that mark puts it back.
 *
 * The versions are plain files in files/versions. Any of them may be removed at any time, to make room: that
 * file then stays as the failure left it, until the repeated steps write it again. */
#pragma once

#include "disk/ledger_entry.h"

enum { TG_VERSION_NAME = 160 };

/* Keeps one, if there is room, and puts its name in `name`; else an empty text. A pinned one stays until the
 * run ends. With `in_place` the job will write into the file, so that a link would not do by itself. Returns
 * whether the version is a link. */
bool tg_version_keep(char *name, const char *own_folder, const char *path, const tg_file_info *info,
                     bool pinned, bool in_place);
/* Where a replacement's version is. False if it has gone, or has been written to since. */
bool tg_version_find(char *out, const char *files, const tg_entry *replacement);
/* Removes those from before a time, and all but the newest few of the large ones. */
void tg_versions_prune(const char *files, int64_t before_ns);
/* For the supervisor: notes, in the node's folder, that we are about to replace one of the job's files. */
void tg_version_note_replacement(const char *own_folder, int attempt, const char *path);
/* And that we have moved one out of the job's way, to `path`. */
void tg_version_note_aside(const char *own_folder, int attempt, const char *path);
