"""What the layer does at each step of a PyTorch job, for jobs that start without PyTorch."""

import ctypes
import os
import signal

attempt = int(os.environ.get("TRAINGUARD_ATTEMPT", 0))


def step(loss):
    if not attempt:
        return
    from trainguard._core import job
    from trainguard._files import ledger

    if job.builtin("mark_due")():
        ledger.on_training(loss)
    job.forward(True)
    job.step()


def die():
    os.kill(os.getpid(), signal.SIGKILL) if os.name == "posix" else os.abort()


def write_natively(path, content, mode=b"wb"):
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    file = ctypes.c_void_p(libc.fopen(path.encode(), mode))
    libc.fwrite(content, ctypes.c_size_t(1), ctypes.c_size_t(len(content)), file)
    libc.fclose(file)
