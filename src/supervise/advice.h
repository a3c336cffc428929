/* The lines that would make a hand-written loop resume. The user hears them once a run, after a failure. */
#pragma once

void tg_advice_keep(const char *lines);
void tg_advice_tell(void);
