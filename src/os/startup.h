/* The first thing that the program does. */
#pragma once

/* Returns the arguments in UTF-8, and makes sure of the three standard streams. In a process that os/ itself
 * started for a small duty, such as the keeper, it does that duty and never returns. */
char **tg_startup(int *count, char **arguments);

/* What to start in order to run this very program again, even after an upgrade has replaced its file. */
const char *tg_startup_program(void);
/* Makes a helper end with the supervisor, and leave the terminal's signals to the supervisor. */
void tg_startup_become_helper(void);

/* The in-job library's file name, and what separates the folders of PYTHONPATH. */
extern const char tg_startup_library_name[];
extern const char tg_startup_path_separator[];
