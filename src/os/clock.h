/* Time, in seconds. */
#pragma once

/* Never goes back, and is the same in every process of the machine. */
double tg_clock_now(void);
/* Since 1970, for records that people read. */
double tg_clock_wall(void);
void tg_clock_sleep(double seconds);
