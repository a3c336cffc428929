/* The first process of a tree with standbys that are not direct (channel/standby.h). It starts them, and then
 * becomes the command: at once if that is a direct standby, and otherwise only when the order comes. So no
 * line of a shell script runs early, and the standbys are in the next attempt's tree from the start. */
#pragma once

#define TG_GATE_COMMAND "--standbys"

/* `arguments` are "now" or "later", a variable that only the command is to have or else "", and the command.
 * It returns an exit code if it cannot run that. */
int tg_gate_serve(char **arguments);
