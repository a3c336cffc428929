"""A quick job that moves among CPUs and crashes as its arguments say, with one argument for each attempt.

Each is words to carry out in turn: a CPU's number moves there, `work` stays a while, `step` makes 20 steps,
`sent` has another process send SIGSEGV, `where` prints a child's CPUs, `raise` raises, and `crashN` faults in
the Nth place.
"""

import ctypes
import os
import subprocess
import sys
import time

from trainguard._core import job

if sys.platform == "win32":
    system = ctypes.WinDLL("kernel32")
    THIS_PROCESS = ctypes.c_void_p(-1)

    def move(cpu):
        system.SetProcessAffinityMask(THIS_PROCESS, ctypes.c_size_t(1 << cpu))

    def allowed():
        ours, everyones = ctypes.c_size_t(), ctypes.c_size_t()
        system.GetProcessAffinityMask(THIS_PROCESS, ctypes.byref(ours), ctypes.byref(everyones))
        return {cpu for cpu in range(64) if ours.value >> cpu & 1}

    def call(name):  # on Python's own threads, ctypes would turn the fault into an OSError
        function = getattr(ctypes.CDLL("msvcrt"), name)
        system.CreateThread(None, ctypes.c_size_t(0), function, ctypes.c_void_p(8), 0, None)
        time.sleep(300)

else:

    def move(cpu):
        os.sched_setaffinity(0, {cpu})

    def allowed():
        return os.sched_getaffinity(0)

    def call(name):
        return getattr(ctypes.CDLL(None), name)(8, 16, 64)


def crash(number):
    name = ["strlen", "wcslen", "atoi", "strcmp", "strchr", "memchr"][number]
    exec("\n" * number + "call(name)", {"call": call, "name": name})


if __name__ == "__main__":
    for word in sys.argv[min(job.attempt(), len(sys.argv) - 1)].split():
        if word.isdigit():
            move(int(word))
        elif word == "work":
            for _ in range(50):
                job.beat()
                time.sleep(0.01)
        elif word == "step":
            for _ in range(20):
                job.step()
        elif word == "sent":
            subprocess.run(["sh", "-c", f"kill -SEGV {os.getpid()}"], check=False)
        elif word == "raise":
            raise ValueError
        elif word == "where":
            show = "import on_cpu; print('on', sorted(on_cpu.allowed()))"
            subprocess.run([sys.executable, "-c", show], cwd=os.path.dirname(__file__), check=True)
        else:
            crash(int(word[len("crash") :]))
