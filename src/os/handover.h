/* A new process hands its work over to one that has been waiting, and its parent notices no difference.
 *
 *     shell or launcher ── proxy ┄┄ relay ── standby
 *
 * The new process sends its descriptors and becomes the proxy: it passes each signal on, and ends as the
 * standby does. The relay is the standby's real parent, since only a parent learns how a process has ended.
 * It kills the standby if the proxy is killed. The standby and the relay join the proxy's process group, so a
 * signal that the relay gets too has reached the standby already, and is not passed on.
 *
 * Until the relay has answered, either side can back out, and the new process then does its own work. Only
 * Linux has this. A process is a standby at most once, so this module holds its sockets. */
#pragma once

#include "os/process.h"

typedef struct {
    char name[8];
    int64_t pid;
} tg_handover_address;

/* Call this, then fork. The parent calls tg_handover_relay, and the child tg_handover_listen. */
bool tg_handover_prepare(void);
_Noreturn void tg_handover_relay(int64_t standby);
bool tg_handover_listen(tg_handover_address *address);
/* Waits for a new process of our own user. */
bool tg_handover_await(void);
/* Takes over that process's descriptors, group and name. After a failure, the standby must exit. */
bool tg_handover_accept(const char *name);
/* Ends a standby that has not taken over, by way of its relay. */
void tg_handover_dismiss(tg_process relay);

/* Makes this process the proxy. It returns only if the standby does not take over, with nothing changed. */
void tg_handover_offer(const tg_handover_address *address);
