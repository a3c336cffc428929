/* The end of a libuv loop that was made for one child process. Not for the in-job library. */
#pragma once

#include <uv.h>

/* Closes every handle that is still open, and then the loop. The handles must last until it returns. */
void tg_loop_close(uv_loop_t *loop);
