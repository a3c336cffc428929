/* --on-event, from the options to the notifier. Without that option these do nothing. */
#pragma once

#include "journal/run_folder.h"

/* Call before the run is supervised. */
void tg_notify_start(const tg_run_folder *folder, tg_settings *settings);
void tg_notify_record(const tg_history *history, tg_record_kind kind);
/* Waits for the last events to be delivered. */
void tg_notify_finish(void);
