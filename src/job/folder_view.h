/* The job's view of a folder that it shares with us (python/trainguard/_files/folder_view.py): what is ours
 * is not there. A folder that holds nothing else is not there either, so the job may make it and remove
 * it. */
#pragma once

#include "base/compiler.h"

/* Writes the names to leave out of a listing, each with a slash after it. Returns their length, or -1 if they
 * do not fit. A job that names one of our inner folders sees it as it is, unless it is `clearing` that. */
TG_EXPORT int tg_job_folder_hidden(const char *folder, int clearing, char *out, int capacity);
/* Call it before the job makes a folder. Returns whether that exists only for our sake, and is now the job's
 * too. */
TG_EXPORT int tg_job_folder_share(const char *folder);
/* Call it after the job has failed to remove a folder. Returns whether all that is left in it is ours. */
TG_EXPORT int tg_job_folder_leave(const char *folder);
