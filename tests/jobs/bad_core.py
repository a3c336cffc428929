"""examples/train.py, on a machine whose CPU number BAD_CPU makes whatever runs on it crash.

The job plays the scheduler's part too, to leave nothing to luck: it stays on another CPU, and a few steps
after its first save it strays onto the bad one, unless it was started without that one.
"""

import ctypes
import os
import time

BAD = int(os.environ["BAD_CPU"])
ALLOWED = os.sched_getaffinity(0)
os.sched_setaffinity(0, {min(ALLOWED - {BAD})})

import train  # noqa: E402

libc = ctypes.CDLL(None)
WAYS = [
    lambda: libc.strlen(8),
    lambda: libc.free(ctypes.byref(ctypes.create_string_buffer(64), 17)),
    lambda: libc.atoi(8),
    lambda: libc.strcmp(8, 16),
    lambda: libc.strchr(8, 1),
    lambda: libc.memset(8, 0, 64),
    lambda: libc.wcslen(8),
    lambda: libc.memchr(8, 1, 64),
    lambda: libc.memcmp(8, 16, 64),
]
log_step, steps = train.record_step, 0


def record_step(*arguments):
    global steps
    log_step(*arguments)
    steps += 1
    if BAD in ALLOWED:
        time.sleep(0.03)  # the steps of a real job last long enough to be seen
        if steps == 45:
            os.sched_setaffinity(0, {BAD})
            WAYS[int(os.environ["TRAINGUARD_ATTEMPT"]) - 1]()


train.record_step = record_step
train.main()
