/* Hears `trainguard stop` (journal/stop_requests.h), and gives it to the event loop as SIGTERM. */
#pragma once

/* Call before the run folder is taken. From the moment that the run shows as running, every request is ours;
 * those that are there by now were for an earlier supervisor. */
void tg_stop_pass_over_earlier(const char *path);
/* Listens for as long as the process lives, if that was called. */
void tg_stop_listen(const char *path);
