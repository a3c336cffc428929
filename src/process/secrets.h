/* The secrets that this process was started with. Not for the in-job library, since this needs libuv. */
#pragma once

/* Learns the secrets among our variables and in `command`, which may be NULL (base/secrets.h). */
void tg_process_learn_secrets(char *const *command);
